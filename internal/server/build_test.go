package server

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"tutti/internal/stack"
)

func TestWhichSideIsUpgraded(t *testing.T) {
	monday := time.Date(2027, 1, 4, 0, 0, 0, 0, time.UTC)
	own := Build{Protocol: 2, Version: "1.10.0+bbbb", Platform: "linux/amd64", Committed: monday, Size: 100}
	for name, test := range map[string]struct {
		there    func(*Build)
		readOnly bool
		want     string
	}{
		"the same":                       {func(*Build) {}, false, "go on"},
		"the same, built elsewhere":      {func(b *Build) { b.Size = 101 }, false, "go on"},
		"the same, for its own platform": {func(b *Build) { b.Platform, b.Size = "linux/arm64", 90 }, false, "go on"},
		"an earlier release":             {func(b *Build) { b.Version = "1.9.0" }, false, "upgrade"},
		"an earlier release, to read":    {func(b *Build) { b.Version = "1.9.0" }, true, "go on"},
		"an earlier commit":              {func(b *Build) { b.Committed = monday.Add(-time.Hour) }, false, "upgrade"},
		"a developer's build":            {func(b *Build) { b.Committed, b.Size = time.Time{}, 101 }, false, "upgrade"},
		"an earlier protocol, to read":   {func(b *Build) { b.Protocol = 1 }, true, "upgrade"},
		"a later release":                {func(b *Build) { b.Version, b.Committed = "1.11.0", time.Time{} }, false, "go on"},
		"a later commit":                 {func(b *Build) { b.Committed = monday.Add(time.Hour) }, false, "go on"},
		"a later protocol":               {func(b *Build) { b.Protocol = 3 }, true, "upgrade tutti on this machine"},
		"earlier, on another platform":   {func(b *Build) { b.Version, b.Platform = "1.9.0", "linux/arm64" }, false, "x-tutti.targets.prod.binary"},
	} {
		there := own
		test.there(&there)
		upgrade, err := Options{Target: stack.Target{Name: "prod"}, Own: own, ReadOnly: test.readOnly}.meet(there)
		got := map[bool]string{true: "upgrade", false: "go on"}[upgrade]
		if err != nil {
			got = err.Error()
		}
		if got != test.want && (err == nil || test.want == "upgrade" || !strings.Contains(got, test.want)) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestABinaryIsCheckedBeforeItIsCopied(t *testing.T) {
	self, _ := os.Executable()
	archive := filepath.Join(t.TempDir(), "tutti.tar.gz")
	if err := os.WriteFile(archive, []byte("packed"), 0o600); err != nil {
		t.Fatal(err)
	}
	for binary, want := range map[string]string{archive: "is not a tutti", archive + "x": "no such file", self: "and the server is linux/s390x"} {
		o := Options{Target: stack.Target{Name: "prod", ServerAccess: stack.ServerAccess{Binary: binary}}}
		if _, err := o.programFor("linux/s390x"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", binary, err, want)
		}
	}
}
