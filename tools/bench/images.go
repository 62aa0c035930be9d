package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// forgetImages removes what was built under the trial's name, once its projects are down.
func (t *trial) forgetImages() {
	t.onEnd(func() {
		ids := strings.Fields(t.run("docker", "images", "-q", "--filter", "label=com.docker.compose.project="+t.name))
		if len(ids) > 0 {
			t.run(append([]string{"docker", "rmi", "-f"}, slices.Compact(slices.Sorted(slices.Values(ids)))...)...)
		}
	})
}

// imagesCase builds five images that are all in the cache, and sends them to a registry and back.
func imagesCase(setup *trial) benchCase {
	setup.needImage("busybox")
	compose, name := setup.needCompose()
	registry := os.Getenv("LAB_REGISTRY")
	need(registry != "", "the lab's registry (`lab/lab up`)")
	write := func(t *trial) string {
		t.forgetImages()
		file := "services:\n"
		for i := range 5 {
			t.write(fmt.Sprintf("s%d/Dockerfile", i), "FROM busybox\nCOPY version /\n")
			t.write(fmt.Sprintf("s%d/version", i), fmt.Sprint(t.name, i))
			file += fmt.Sprintf("  s%[1]d: {build: s%[1]d, image: %s/%s/s%[1]d}\n", i, registry, t.name)
		}
		return t.write("compose.yaml", file)
	}
	script := func(project tool) []float64 {
		project.run("build")
		return []float64{project.time("build"), project.time("push"), project.time("pull")}
	}
	return benchCase{
		rows:     []row{{"`build`, five images in the cache", seconds, noSlower}, {"`push`, five new images", seconds, noSlower}, {"`pull`, five current images", seconds, noSlower}},
		peerName: name,
		tutti:    func(t *trial) []float64 { return script(t.tutti(write(t))) },
		peer:     func(t *trial) []float64 { return script(t.project(write(t), compose...)) },
	}
}

// rebuildCase is a developer's loop on a web server, first with a health check and then with only its port to go by.
func rebuildCase(setup *trial) benchCase {
	setup.needImage("busybox")
	compose, name := setup.needCompose()
	const file = `services:
  web:
    build: .
    init: true
    command: [httpd, -f, -h, /site]
    ports: ["127.0.0.1::80"]
`
	const check = "    healthcheck: {test: [CMD, wget, -q, -O, /dev/null, \"http://127.0.0.1/page\"], interval: 1s}\n"
	script := func(t *trial, project func(file string) tool, up ...string) (figures []float64) {
		t.forgetImages()
		t.write(".dockerignore", "*\n!page\n")
		t.write("Dockerfile", "FROM busybox\nCOPY page /site/\n")
		t.write("page", t.name)
		stack := project(t.write("compose.yaml", file))
		for i, content := range []string{file + check, file} {
			t.write("compose.yaml", content)
			stack.run(up...)
			edited := fmt.Sprint(t.name, " ", i)
			t.write("page", edited)
			figures = append(figures, stack.time(up...), stack.time(up...))
			served := stack.run("exec", "-T", "web", "wget", "-q", "-O-", "http://127.0.0.1/page")
			expect(served == edited, "web serves %q after an edit to %q", served, edited)
		}
		return figures
	}
	faster := timesAsFast.atLeast(1.5, "1.5× as fast")
	return benchCase{
		rows: []row{
			{"edit one file, `up -d --build`, ready", seconds, faster}, {"the same with no edit", seconds, faster},
			// Both tools then wait 500 ms, and the engine takes most of the rest.
			{"edit one file, with no health check", seconds, faster},
			{"no edit, and no health check", seconds, faster},
		},
		peerName: name,
		tutti:    func(t *trial) []float64 { return script(t, t.tutti, "up", "-d", "--build") },
		peer: func(t *trial) []float64 {
			return script(t, func(file string) tool { return t.project(file, compose...) }, "up", "-d", "--build", "--wait")
		},
	}
}
