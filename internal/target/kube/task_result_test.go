package kube

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestOnlyTheResultIsKeptOutOfTheLog(t *testing.T) {
	for _, c := range []struct {
		name, provider, log, results string
		code                         int
	}{
		{"between lines", `read -r asked; echo " a $asked"; printf '%s\n' 'tutti.result: {"a": "\\ %s"}' ''; echo bye >&2`, " a up\nMARK\n\nbye\n", `tutti.result: {"a": "\\ %s"}` + "\n", 0},
		{"with no line end", `printf 'namespace.provision.result:{}' >&2`, "MARK\n", "namespace.provision.result:{}\n", 0},
		{"twice", `echo tutti.result: 1; echo tutti.result: 2; exit 7`, "MARK\nMARK\n", "tutti.result: 1\ntutti.result: 2\n", 7},
		{"none", `printf failed; exit 3`, "failed\n", "", 3},
		{"larger than a pipe", `printf 'tutti.result: %070000d\n' 0`, "MARK\n", "tutti.result: " + strings.Repeat("0", 70000) + "\n", 0},
		{"beside a child that stays", `while [ -d "$1" ]; do sleep 0.05; done & echo left`, "left\n", "", 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			here := strings.NewReplacer(resultFolder, dir)
			pod := exec.CommandContext(t.Context(), "/bin/sh", "-c", here.Replace(divertScript), "provider", "/bin/sh", "-c", c.provider, "sh", dir)
			pod.Stdin = strings.NewReader("up\n")
			out, err := pod.StdoutPipe()
			if err == nil {
				err = pod.Start()
			}
			if err != nil {
				t.Fatal(err)
			}
			var log, results strings.Builder
			for lines := bufio.NewScanner(out); lines.Scan(); {
				log.WriteString(strings.Replace(lines.Text(), resultMark, "MARK", 1) + "\n")
				if lines.Text() != resultMark {
					continue
				}
				result, err := os.ReadFile(here.Replace(resultPipe))
				if err == nil {
					err = exec.CommandContext(t.Context(), "/bin/sh", "-c", here.Replace(releaseScript)).Run()
				}
				if results.Write(result); err != nil {
					t.Fatal(err)
				}
			}
			_ = pod.Wait() // the code tells
			if code := pod.ProcessState.ExitCode(); log.String() != c.log || results.String() != c.results || code != c.code {
				t.Errorf("got the log %q, the results %.99q and the code %d", &log, &results, code)
			}
		})
	}
}
