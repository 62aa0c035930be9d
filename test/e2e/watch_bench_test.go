package e2e

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// BenchmarkWatchSync measures from the save of a file until a process in the container has read it.
func BenchmarkWatchSync(b *testing.B) {
	if !dockerAnswers() {
		b.Skip("needs a Docker engine")
	}
	check := func(err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	root, name := b.TempDir(), "b"+strings.ToLower(rand.Text()[:9])
	p := &project{name: name, dir: filepath.Join(root, name), home: filepath.Join(root, "home")}
	check(os.MkdirAll(p.path("src"), 0o755))
	check(os.WriteFile(p.path("compose.yaml"), []byte(`services:
  app:
    image: busybox
    init: true
    command: [sleep, "3600"]
    develop: {watch: [{path: src, action: sync, target: /app}]}
`), 0o644))
	b.Cleanup(func() {
		check(p.command("tutti", "down", "-t", "0").Run())
		check(p.command("tutti", "daemon", "stop").Run())
	})
	lines := func(command *exec.Cmd) (await func(text string)) {
		reader, writer, err := os.Pipe()
		check(err)
		command.Stdout, command.Stderr = writer, writer
		check(command.Start())
		check(writer.Close())
		b.Cleanup(func() {
			_ = command.Process.Kill() // it may have ended
			_ = command.Wait()
			_ = reader.Close()
		})
		scanner := bufio.NewScanner(reader)
		return func(text string) {
			check(reader.SetReadDeadline(time.Now().Add(timeout)))
			for scanner.Scan() {
				if strings.Contains(scanner.Text(), text) {
					return
				}
			}
			b.Fatalf("%v did not print %q: %v", command.Args, text, scanner.Err())
		}
	}
	awaitWatcher := lines(p.command("tutti", "watch"))
	awaitWatcher(watchingNotice)

	// The reader looks at the file every few milliseconds, and says when it holds what it was told to expect.
	reader := p.command("tutti", "exec", "-T", "app", "sh", "-c",
		`while read -r want; do until read -r got </app/file && [ "$got" = "$want" ]; do usleep 2000; done 2>/dev/null; echo "$got"; done`)
	expect, err := reader.StdinPipe()
	check(err)
	awaitReader := lines(reader)
	save := func(content string) time.Duration {
		_, err := io.WriteString(expect, content+"\n")
		check(err)
		began := time.Now()
		check(os.WriteFile(p.path("src/file"), []byte(content+"\n"), 0o644))
		awaitReader(content)
		took := time.Since(began)
		awaitWatcher("synced")
		return took
	}
	save("warm-up")

	var times []time.Duration
	for b.Loop() {
		times = append(times, save(fmt.Sprint("save ", len(times))))
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds(), "median-s")
	b.ReportMetric(times[len(times)-1].Seconds(), "worst-s")
}
