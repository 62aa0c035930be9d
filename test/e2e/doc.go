// Package e2e tests the real binary on real processes and containers. It has no code of its own.
package e2e
