package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	watchedFiles, filesInFolder = 50_000, 50
	changedFiles                = 5_000
)

// watchCase follows a large tree into a container that already runs.
func watchCase(setup *trial) benchCase {
	needProcFiles()
	setup.needImage("busybox")
	compose, name := setup.needCompose()
	for i := range watchedFiles {
		setup.write(fmt.Sprintf("src/p%d/d%d/file%d.js", i/1000, i/filesInFolder, i), "")
	}
	file := setup.write("compose.yaml", `services:
  app:
    build: {context: ., dockerfile_inline: FROM busybox}
    init: true
    command: [sleep, "3600"]
    develop: {watch: [{path: src, action: sync, target: /app}]}
`)
	script := func(t *trial, project tool, announcement string) []float64 {
		project.run("up", "-d")
		container := project.run("ps", "-q", "app")
		shell := t.tool("docker", "exec", "-i", container, "sh").command()
		toShell := must(shell.StdinPipe())
		fromShell := t.listen(shell)
		// arrival times a change until a condition holds in the container.
		arrival := func(condition string, change func()) float64 {
			must(fmt.Fprintf(toShell, "echo waiting; until %s; do usleep 5000; done; echo arrived\n", condition))
			fromShell("waiting")
			began := time.Now()
			change()
			fromShell("arrived")
			return time.Since(began).Seconds()
		}

		watch, began := project.command("watch", "--no-up"), time.Now()
		t.listen(watch)(announcement)
		start := time.Since(began).Seconds()
		own := "src/" + t.name
		save := func(name string) float64 {
			return arrival("[ -s /app/"+t.name+"/"+name+" ]", func() { setup.write(own+"/"+name, "saved") })
		}
		t.onEnd(func() { check(os.RemoveAll(filepath.Join(setup.dir, own))) })
		save("first")
		one := save("second")
		status := fmt.Sprintf("/proc/%d/status", watch.Process.Pid)
		private, resident := 1024*numberAfter("RssAnon:", status), 1024*numberAfter("VmHWM:", status)

		nth := func(i int) string { return fmt.Sprintf("/many/d%d/file%d.js", i/filesInFolder, i) }
		last, counted := "/app/"+t.name+nth(changedFiles-1), "$(find /app/"+t.name+"/many -type f | wc -l)"
		written := arrival(fmt.Sprintf("[ -s %s ] && [ %s = %d ]", last, counted, changedFiles), func() {
			for i := range changedFiles {
				setup.write(own+nth(i), "written")
			}
		})
		deleted := arrival(fmt.Sprintf("[ ! -e %s ] && [ %s = 0 ]", last, counted), func() {
			for i := range changedFiles {
				check(os.Remove(filepath.Join(setup.dir, own+nth(i))))
			}
		})
		return []float64{start, private, resident, one, written, deleted}
	}
	return benchCase{
		rows: []row{
			{"`watch --no-up` on 50,000 files, until it watches", seconds, halfTheTime},
			{"the command's own memory by then", mebibytes, timesPeer.atMost(1, "no more")},
			{"its peak with the program's pages, which tutti shares with its daemon", mebibytes, timesPeer.atMost(1, "no more")},
			{"one save, until the container has it", seconds, halfTheTime},
			{"5,000 new files", seconds, halfTheTime},
			{"5,000 deleted files", seconds, halfTheTime},
		},
		peerName: name,
		tutti: func(t *trial) []float64 {
			t.forgetImages()
			return script(t, t.tutti(file), "Watching the Compose files")
		},
		peer: func(t *trial) []float64 {
			t.forgetImages()
			return script(t, t.project(file, compose...), "Watch enabled")
		},
	}
}

// listen starts a command that lasts as long as the trial. The result waits for its next line with some text.
func (t *trial) listen(command *exec.Cmd) (await func(text string)) {
	reader, writer, err := os.Pipe()
	check(err)
	command.Stdout, command.Stderr = writer, writer
	check(command.Start(), writer.Close())
	t.onEnd(func() {
		go func() { _, _ = io.Copy(io.Discard, reader) }()
		_ = command.Wait() // it has been told to end
		reader.Close()
	})
	lines := bufio.NewScanner(reader)
	return func(text string) {
		var said strings.Builder
		for lines.Scan() {
			if strings.Contains(lines.Text(), text) {
				return
			}
			fmt.Fprintln(&said, lines.Text())
		}
		expect(false, "%s ended without saying %q:\n%s", command, text, &said)
	}
}
