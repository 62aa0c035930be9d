//go:build !linux

package background

// releaseProgram has nothing to do where a program's clean pages are not counted as its memory.
func releaseProgram() {}
