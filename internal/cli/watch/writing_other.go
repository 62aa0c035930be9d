//go:build !linux

package watch

// IsBeingWritten can tell only on Linux.
func IsBeingWritten(string) bool { return false }
