package main

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"time"

	"tutti/internal/target/gitops/gittest"
)

const fluxObjects = `---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: %[1]s}, spec: {url: %[2]q, ref: {branch: main}, interval: 10m}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %[1]s},
  spec: {sourceRef: {kind: GitRepository, name: %[1]s}, path: ./apps, interval: 10m, prune: true}}`

// gitopsCase deploys the cluster case's stack through Git and Flux, at first and then as an update.
func gitopsCase(setup *trial) benchCase {
	setup.needCluster()
	need(setup.tool("kubectl").succeeds("get", "namespace", "flux-system"), "the lab's Flux (`lab/lab up flux`)")
	s, soon := loadStack(setup.ctx, "cluster"), itself.under(5, "under 5 s")
	return benchCase{
		rows: []row{{"from the push of a first deploy to Flux's apply", seconds, soon}, {"from the push of an update to Flux's apply", seconds, soon}},
		tutti: func(t *trial) (figures []float64) {
			t.ownNamespace(setup)
			f := newFleet(t)
			target := t.write("target.yaml", fmt.Sprintf("x-tutti: {targets: {gitops: {repo: %q, kustomization: flux-system/%s}}}", f.url, t.name))
			t.onEnd(t.stopDaemon)
			for _, version := range []string{"1", "2"} {
				t.env = append(t.env, "VERSION="+version)
				figures = append(figures, f.timeApply(t.tool(*binary, "-p", t.name, "-f", s.Files[0], "-f", target, "up", "-d", "--target", "gitops")))
				t.checkRollout(len(s.Services), version)
			}
			return figures
		},
	}
}

// fleet is an empty repository that Flux follows.
type fleet struct {
	name, url string
	git, flux tool
	// pushes has the moment at which each began.
	pushes chan time.Time
}

func newFleet(t *trial) fleet {
	pushes := make(chan time.Time, 1)
	server := httptest.NewServer(must(gittest.Handler(t.dir, func(receive func()) {
		began := time.Now()
		receive()
		pushes <- began
	})))
	t.onEnd(server.Close)
	f := fleet{
		name: t.name, url: server.URL + "/fleet.git", pushes: pushes,
		git: t.tool("git", "--git-dir", filepath.Join(t.dir, "fleet.git")), flux: t.tool("kubectl", "--namespace", "flux-system"),
	}
	objects := t.write("flux.yaml", fmt.Sprintf(fluxObjects, f.name, f.url))
	t.onEnd(func() { f.flux.run("delete", "--ignore-not-found", "-f", objects) })
	f.git.run("init", "--bare")
	f.flux.run("create", "-f", objects)
	return f
}

// timeApply goes by the Git server and the Kustomization, and not by what tutti says.
func (f fleet) timeApply(up tool) (took float64) {
	command, ended := up.command(), make(chan error, 1)
	go func() { ended <- try(func() { output(command) }) }()
	select {
	case began := <-f.pushes:
		err := try(func() {
			f.flux.run("wait", "kustomization/"+f.name, "--timeout=2m", "--for=jsonpath={.status.lastAppliedRevision}=main@sha1:"+f.git.run("rev-parse", "main"))
		})
		took = time.Since(began).Seconds()
		check(<-ended, err)
	case err := <-ended:
		check(err, errors.New("`up` has pushed nothing"))
	}
	return took
}
