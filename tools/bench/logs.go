package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"tutti/internal/parallel"
	"tutti/internal/target/local/docker"
)

// logsCase has every contender read the logs of one stack, whose services have ended.
func logsCase(setup *trial) benchCase {
	const services, each = 11, 27_273
	setup.needImage("busybox")
	compose, name := setup.needCompose()
	file := "services:\n"
	for i := range services {
		file += fmt.Sprintf(`  s%d: {image: busybox, command: [awk, 'BEGIN { for (i = 1; i <= %d; i++) print "GET /orders/" i " has been answered with 200 in 3 ms" }']}`+"\n", i, each)
	}
	path := setup.write("compose.yaml", file)
	tutti := setup.tutti(path)
	tutti.run("up", "-d")
	ids := strings.Fields(tutti.run("ps", "-aq"))
	setup.run(append([]string{"docker", "wait"}, ids...)...)

	read := func(project tool) contender {
		return func(t *trial) []float64 {
			out := must(os.Create(filepath.Join(t.dir, "out")))
			defer out.Close()
			command, began := project.command("logs"), time.Now()
			command.Stdout, command.Stderr = out, os.Stderr
			check(command.Run())
			took := time.Since(began).Seconds()
			lines := bytes.Count(must(os.ReadFile(out.Name())), []byte("\n"))
			expect(lines == services*each, "%s has printed %d lines, not %d", command, lines, services*each)
			return []float64{took}
		}
	}
	return benchCase{
		rows:     []row{{"`logs` of 300,000 lines from 11 services", seconds, either(twiceAsFast, timesFloor.atMost(1.1, "within 1.1× the floor"))}},
		peerName: name, tutti: read(tutti), peer: read(setup.tool(append(compose, "-p", setup.name, "-f", path)...)),
		floor: func(t *trial) []float64 {
			engine := must(client.New(client.FromEnv, client.WithHost(must(docker.Resolve("", os.Environ())).Host)))
			defer engine.Close()
			began := time.Now()
			check(parallel.Each(ids, func(id string) error {
				stream, err := engine.ContainerLogs(t.ctx, id, client.ContainerLogsOptions{ShowStdout: true, ShowStderr: true})
				if err == nil {
					defer stream.Close()
					_, err = io.Copy(io.Discard, stream)
				}
				return err
			}))
			return []float64{time.Since(began).Seconds()}
		},
	}
}
