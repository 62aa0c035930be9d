// Package cli tests the commands that need no daemon, no engine and no cluster.
package cli
