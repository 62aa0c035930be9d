package session

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/target"
)

func TestSettingsReachTheCommandAsTheyAre(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "it's $(a) folder")
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	text := rapid.StringOf(rapid.SampledFrom([]rune("a é'\"\\$`()\n\r\t\x03\x04\x7f;%*")))
	rapid.Check(t, func(rt *rapid.T) {
		value, input := "secret"+text.Draw(rt, "value"), text.Draw(rt, "input")
		name := rapid.SampledFrom([]string{"PLAIN", "dotted.name"}).Draw(rt, "name")
		for want, args := range map[string][]string{value + "\n": {"printenv", name}, input: {"cat"}, dir + "\n": {"printenv", "PWD"}} {
			script, streams := throughShell(t.Context(), target.Command{Env: []string{name + "=" + value}, WorkingDir: dir}, target.Streams{In: strings.NewReader(input)})
			if strings.Contains(script, "secret") {
				rt.Fatalf("the command line has the value: %s", script)
			}
			command := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
			command.Stdin = streams.In
			if got, err := command.CombinedOutput(); err != nil || string(got) != want {
				rt.Fatalf("%v: got %q (%v), want %q", args, got, err, want)
			}
		}
	})
}

func TestThePromptIsTakenOutWhereverItIsCut(t *testing.T) {
	const output = "no stty\x1e\r\n" + prompt + "hello" + prompt
	for cut := range len(output) {
		var shown strings.Builder
		filter := &promptFilter{out: &shown, seen: make(chan struct{})}
		for _, piece := range []string{output[:cut], output[cut:]} {
			if _, err := filter.Write([]byte(piece)); err != nil {
				t.Fatal(err)
			}
		}
		<-filter.seen
		if want := "no stty\x1e\r\nhello" + prompt; shown.String() != want {
			t.Errorf("cut at %d: got %q, want %q", cut, shown.String(), want)
		}
	}
}
