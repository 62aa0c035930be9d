package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"tutti/internal/target/gitops/gittest"
)

const fluxObjects = `---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: %[1]s}, spec: {url: %[2]q, ref: {branch: main}, interval: 10m}}
---
{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: %[1]s},
  spec: {sourceRef: {kind: GitRepository, name: %[1]s}, path: ./apps, interval: 10m, prune: true}}`

// gitopsCase deploys the cluster case's stack through Git and Flux, at first and then as an update.
func gitopsCase(ctx context.Context, b bench) (benchCase, error) {
	if _, err := needCluster(ctx); err != nil {
		return benchCase{}, err
	}
	if _, err := kubectl.output(ctx, "get", "namespace", "flux-system"); err != nil {
		return benchCase{}, lackError("the lab's Flux (`lab/lab up flux`)")
	}
	s, err := b.load(ctx, "cluster")
	var namespaces []string
	return benchCase{
		rows: []row{{"from the push of a first deploy to Flux's apply", seconds, within(5)}, {"from the push of an update to Flux's apply", seconds, within(5)}},
		tutti: func(ctx context.Context, t *trial) (figures []float64, err error) {
			namespaces = append(namespaces, t.name)
			t.onEnd(func(ctx context.Context) error { return awaitPods(ctx, t.name, 0) })
			f, err := newFleet(ctx, t)
			if err != nil {
				return nil, err
			}
			tutti := tool{[]string{b.tutti, "-p", t.name, "-f", s.Files[0], "-f", f.targetFile}, []string{"TUTTI_HOME=" + filepath.Join(t.dir, "home")}}
			t.onEnd(func(ctx context.Context) error { return stopDaemon(ctx, tutti) })
			for _, version := range []string{"1", "2"} {
				took, err := f.timeApply(ctx, tool{slices.Concat(tutti.args, []string{"up", "-d", "--target", "gitops"}), append(tutti.env, "VERSION="+version)})
				if err == nil {
					err = checkRollout(ctx, t.name, len(s.Services), version)
				}
				if figures = append(figures, took); err != nil {
					return nil, err
				}
			}
			return figures, nil
		},
		end: func(ctx context.Context) error { return deleteNamespaces(ctx, namespaces) },
	}, err
}

// fleet is an empty repository that Flux follows.
type fleet struct {
	name, targetFile string
	git, flux        tool
	// pushes has the moment at which each began.
	pushes chan time.Time
}

func newFleet(ctx context.Context, t *trial) (*fleet, error) {
	dir, objects := filepath.Join(t.dir, "fleet.git"), filepath.Join(t.dir, "flux.yaml")
	f := &fleet{
		name: t.name, targetFile: filepath.Join(t.dir, "target.yaml"), pushes: make(chan time.Time, 1),
		git: tool{args: []string{"git", "--git-dir", dir}}, flux: tool{args: []string{"kubectl", "--namespace", "flux-system"}},
	}
	handler, err := gittest.Handler(t.dir, func(receive func()) {
		began := time.Now()
		receive()
		f.pushes <- began
	})
	if err != nil {
		return nil, err
	}
	server := httptest.NewServer(handler)
	url := server.URL + "/fleet.git"
	t.onEnd(func(ctx context.Context) error {
		defer server.Close()
		_, err := f.flux.output(ctx, "delete", "--ignore-not-found", "-f", objects)
		return err
	})
	_, err = f.git.output(ctx, "init", "--bare")
	if err := errors.Join(err, os.WriteFile(objects, fmt.Appendf(nil, fluxObjects, t.name, url), 0o600),
		os.WriteFile(f.targetFile, fmt.Appendf(nil, "x-tutti: {targets: {gitops: {repo: %q, kustomization: flux-system/%s}}}", url, t.name), 0o600)); err != nil {
		return nil, err
	}
	_, err = f.flux.output(ctx, "create", "-f", objects)
	return f, err
}

// timeApply goes by the Git server and the Kustomization, and not by what tutti says.
func (f *fleet) timeApply(ctx context.Context, up tool) (took float64, err error) {
	waiting, stop := context.WithCancel(ctx)
	var deploy sync.WaitGroup
	var deployErr error
	deploy.Go(func() {
		if _, deployErr = up.output(ctx); deployErr != nil {
			stop()
		}
	})
	select {
	case began := <-f.pushes:
		head, _ := f.git.output(ctx, "rev-parse", "main") // without it, the wait fails
		_, err = f.flux.output(waiting, "wait", "kustomization/"+f.name, "--timeout=2m", "--for=jsonpath={.status.lastAppliedRevision}=main@sha1:"+strings.TrimSpace(head))
		took = time.Since(began).Seconds()
	case <-waiting.Done():
	}
	deploy.Wait()
	stop()
	return took, errors.Join(deployErr, err)
}
