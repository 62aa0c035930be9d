package home

import (
	"os"
	"path/filepath"
	"regexp"
)

// Remote is the folder of what has been fetched from one repository, whose id is 16 hexadecimal digits. It has a
// folder for each version, named by the commit or the digest.
func (d Dir) Remote(id string) string { return filepath.Join(string(d), "remotes", id) }

var remoteVersion = regexp.MustCompile(`(/remotes/[0-9a-f]{16}/)[0-9a-f]{40,}(/|$)`)

// SameRemote reports whether two paths differ at most in the version of a fetched repository.
func SameRemote(a, b string) bool {
	return remoteVersion.ReplaceAllString(a, "$1$2") == remoteVersion.ReplaceAllString(b, "$1$2")
}

// SameFolder also takes two versions of a fetched repository for one.
func SameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return SameRemote(a, b) || errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
