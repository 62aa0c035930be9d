package autostart

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tutti/internal/host/home"
)

const (
	oddProgram = "/opt/50% <of> $it & more/tutti"
	oddHome    = `/srv/it's "100%" \ $HOME <&>`
)

func install(t *testing.T, m manager, dir home.Dir, program string) Entry {
	t.Helper()
	if err := choose(m, dir).Install(program); err != nil {
		t.Fatal(err)
	}
	return choose(m, dir)
}

func TestAUnitQuotesItsPaths(t *testing.T) {
	content := install(t, systemd{t.TempDir()}, oddHome, oddProgram).content()
	for _, line := range []string{
		`Environment="TUTTI_HOME=/srv/it's \"100%%\" \\ $HOME <&>"`,
		`ExecStart="/opt/50%% <of> $it & more/tutti" daemon start`,
		"KillMode=process",
	} {
		if !strings.Contains(content, "\n"+line+"\n") {
			t.Errorf("want the line %s in:\n%s", line, content)
		}
	}
}

func TestAnAgentQuotesItsPaths(t *testing.T) {
	entry := install(t, launchd{t.TempDir()}, oddHome, oddProgram)
	var plist struct {
		Strings   []string `xml:"dict>string"`
		Arguments []string `xml:"dict>array>string"`
		Home      string   `xml:"dict>dict>string"`
	}
	if err := xml.Unmarshal([]byte(entry.content()), &plist); err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(plist.Arguments, []string{oddProgram, "daemon", "start"}) || plist.Home != oddHome || plist.Strings[0]+".plist" != filepath.Base(entry.Path()) {
		t.Errorf("%s holds %+v", entry.Path(), plist)
	}
}

func TestEachStateFolderHasItsOwnEntry(t *testing.T) {
	for _, m := range []manager{systemd{t.TempDir()}, launchd{t.TempDir()}} {
		first, second := install(t, m, "/first", "/old/tutti"), install(t, m, "/second", oddProgram)
		if again := install(t, m, "/first", "/new/tutti"); again != first || first.Program() != "/new/tutti" || second.Program() != oddProgram || !first.Enabled() {
			t.Errorf("%s runs %s, and %s runs %s", again.Path(), again.Program(), second.Path(), second.Program())
		}
		if err := first.Uninstall(); err != nil || first.Installed() || choose(m, "/second") != second || !second.Installed() {
			t.Errorf("removing %s: %v; the other is now %s", first.Path(), err, choose(m, "/second").Path())
		}
	}
}

func TestTheUsersOwnUnitIsLeftAlone(t *testing.T) {
	m := systemd{t.TempDir()}
	if err := os.WriteFile(m.file("tutti"), []byte("mine"), 0o644); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := install(t, m, "/state", "/bin/tutti").Uninstall(); err != nil {
			t.Fatal(err)
		}
	}
	if data, _ := os.ReadFile(m.file("tutti")); string(data) != "mine" {
		t.Errorf("it now holds %q", data)
	}
}

func TestPathsThatAUnitCannotHoldAreRefused(t *testing.T) {
	for program, dir := range map[string]home.Dir{"/it's/tutti": "/state", "/bin/tutti": "/two\nlines", "/\xff/tutti": "/state"} {
		m := systemd{t.TempDir()}
		err := choose(m, dir).Install(program)
		if left, _ := os.ReadDir(m.dir); err == nil || len(left) > 0 {
			t.Errorf("%q with %q: got %v, and the files %v", program, dir, err, left)
		}
	}
}
