//go:build !linux

package docker

// hasInterface is false, since the engine and its bridges are in a virtual machine here.
func hasInterface(string) bool { return false }
