package server

import (
	"cmp"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/mod/semver"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// Build tells one tutti from another.
type Build struct {
	Protocol int `json:"protocol"`
	// Version is the release's number, with the commit after a plus sign.
	Version  string `json:"version"`
	Platform string `json:"platform"`
	// Committed is the time of that commit. It is zero for a binary that has none, or has changes of its own.
	Committed time.Time `json:"committed,omitzero"`
	Size      int64     `json:"size"`
}

// OwnBuild describes this binary.
func OwnBuild(version string) Build {
	build := Build{Protocol: protocol, Version: version, Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if info, err := os.Stat(background.Executable()); err == nil {
		build.Size = info.Size()
	}
	if info, known := debug.ReadBuildInfo(); known && setting(info, "vcs.modified") == "false" {
		build.Committed, _ = time.Parse(time.RFC3339, setting(info, "vcs.time")) // zero will do
	}
	return build
}

func setting(info *debug.BuildInfo, key string) string {
	for _, s := range info.Settings {
		if s.Key == key {
			return s.Value
		}
	}
	return ""
}

// compare is positive if b is the later one. Of two that differ and cannot be ordered, the laptop's counts as later,
// since that is a developer's build.
func (b Build) compare(server Build) int {
	order := cmp.Or(cmp.Compare(b.Protocol, server.Protocol), semver.Compare("v"+b.Version, "v"+server.Version))
	switch {
	case order != 0:
		return order
	case !b.Committed.IsZero() && !server.Committed.IsZero():
		return b.Committed.Compare(server.Committed)
	case b.Platform == server.Platform && b.Size != server.Size:
		return 1
	}
	return 0
}

// meet decides whether a server's tutti is replaced before a command goes on. A command that only reads replaces none
// that it can work with. One that changes a stack might ask for what an earlier tutti would pass over in silence.
func (o Options) meet(there Build) (upgrade bool, _ error) {
	order := o.Own.compare(there)
	switch same := o.Own.Protocol == there.Protocol; {
	case order < 0 && !same:
		return false, fmt.Errorf("%s has tutti %s, which this one, %s, is too old to work with; upgrade tutti on this machine", o.Destination, there.Version, o.Own.Version)
	case order <= 0, same && o.ReadOnly:
		return false, nil
	}
	program, err := o.programFor(there.Platform)
	if err != nil {
		return false, fmt.Errorf("the tutti on %s, %s, has to be upgraded to this one's %s, but %w", o.Destination, there.Version, o.Own.Version, err)
	}
	if info, err := os.Stat(program); err == nil && o.Binary != "" && info.Size() == there.Size {
		return false, o.errOldBinary(there)
	}
	return true, nil
}

func (o Options) errOldBinary(there Build) error {
	return stack.Invalidf("%s is tutti %s, and older than this one, %s; replace it with this version's", o.Binary, there.Version, o.Own.Version)
}

// programFor returns the file to copy to a server.
func (o Options) programFor(platform string) (string, error) {
	if o.Binary == "" && platform == o.Own.Platform {
		return background.Executable(), nil
	} else if o.Binary == "" {
		return "", stack.Invalidf("that server is %s, and this tutti is for %s; get the one for %[1]s, and name its file in %[3]s", platform, o.Own.Platform, o.Field("binary"))
	}
	info, err := buildinfo.ReadFile(o.Binary)
	if unreadable, ok := errors.AsType[*os.PathError](err); ok {
		return "", stack.Invalidf("%s: %s: %v", o.Field("binary"), o.Binary, unreadable.Err)
	} else if err != nil || info.Main.Path != "tutti" {
		return "", stack.Invalidf("%s: %s is not a tutti; unpack the archive for %s, and name the program in it", o.Field("binary"), o.Binary, platform)
	} else if its := setting(info, "GOOS") + "/" + setting(info, "GOARCH"); its != platform {
		return "", stack.Invalidf("%s: %s is for %s, and the server is %s; get the tutti for that", o.Field("binary"), o.Binary, its, platform)
	}
	return o.Binary, nil
}
