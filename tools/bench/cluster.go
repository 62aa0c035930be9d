package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

var kubectl = tool{args: []string{"kubectl"}}

// deploys are the steps of the cluster case, each of which deploys a version of the stack.
var deploys = []struct {
	row
	version string
	// cold has tutti's daemon stopped first.
	cold bool
}{
	{row{"a first deploy, daemon cold", seconds, timesAsFast(1, "no slower")}, "1", true},
	{row{"nothing to do, daemon warm", seconds, timesAsFast(2, "half the time")}, "1", false},
	{row{"an update of all, daemon warm", seconds, timesAsFast(1, "no slower")}, "2", false},
	{row{"nothing to do, daemon cold", seconds, timesAsFast(2, "half the time")}, "2", true},
}

// clusterCase has tutti and Helm deploy the same objects, each to a new namespace.
func clusterCase(ctx context.Context, b bench) (benchCase, error) {
	helm, err := needCluster(ctx)
	if err != nil {
		return benchCase{}, err
	}
	s, err := b.load(ctx, "cluster")
	if err != nil {
		return benchCase{}, err
	}
	var namespaces []string
	// deployer readies a tool, and returns the command line that deploys a version.
	type deployer func(ctx context.Context, t *trial, tutti tool, cold bool) (tool, error)
	script := func(prepare deployer) contender {
		return func(ctx context.Context, t *trial) (figures []float64, err error) {
			namespaces = append(namespaces, t.name)
			t.onEnd(func(ctx context.Context) error { return clearPods(ctx, t.name) })
			tutti := tool{[]string{b.tutti, "-p", t.name, "-f", s.Files[0]}, []string{"TUTTI_HOME=" + filepath.Join(t.dir, "home")}}
			t.onEnd(func(ctx context.Context) error { return stopDaemon(ctx, tutti) })
			for _, step := range deploys {
				deploy, err := prepare(ctx, t, tool{tutti.args, slices.Concat(tutti.env, []string{"VERSION=" + step.version})}, step.cold)
				if err != nil {
					return nil, err
				}
				took, err := deploy.time(ctx)
				if err == nil {
					err = checkRollout(ctx, t.name, len(s.Services), step.version)
				}
				if err != nil {
					return nil, fmt.Errorf("%s: %w", step.work, err)
				}
				figures = append(figures, took)
			}
			return figures, nil
		}
	}
	c := benchCase{
		peerName: helm,
		tutti: script(func(ctx context.Context, _ *trial, tutti tool, cold bool) (up tool, err error) {
			if cold {
				err = stopDaemon(ctx, tutti)
			}
			return tool{slices.Concat(tutti.args, []string{"up", "-d", "--target", "kubernetes"}), tutti.env}, err
		}),
		peer: script(func(ctx context.Context, t *trial, tutti tool, _ bool) (tool, error) {
			chart := filepath.Join(t.dir, "chart")
			return tool{args: []string{"helm", "upgrade", "--install", "--wait", "--create-namespace", "--namespace", t.name, t.name, chart}}, writeChart(ctx, tutti, chart)
		}),
		// Deleting a namespace keeps the API server busy some seconds later, which would fall on the next run.
		end: func(ctx context.Context) error { return deleteNamespaces(ctx, namespaces) },
	}
	for _, step := range deploys {
		c.rows = append(c.rows, step.row)
	}
	return c, nil
}

func deleteNamespaces(ctx context.Context, names []string) error {
	_, err := kubectl.output(ctx, slices.Concat([]string{"delete", "namespace", "--ignore-not-found"}, names)...)
	return err
}

func stopDaemon(ctx context.Context, tutti tool) error {
	_, err := tutti.output(ctx, "daemon", "stop")
	return err
}

// writeChart makes a chart of what tutti renders. The objects are a plain file in it, so Helm has nothing to expand.
func writeChart(ctx context.Context, tutti tool, dir string) error {
	objects, _, err := tutti.streams(ctx, "render", "--show-values")
	if err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(filepath.Join(dir, "templates"), 0o700),
		os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: bench, version: 1.0.0}\n"), 0o600),
		os.WriteFile(filepath.Join(dir, "objects.yaml"), []byte(objects), 0o600),
		os.WriteFile(filepath.Join(dir, "templates", "all.yaml"), []byte(`{{ .Files.Get "objects.yaml" }}`), 0o600),
	)
}

// checkRollout makes sure that each Deployment is in the generation of its version, with only a ready pod of that.
// It then lets the pods before them go, so that the next step finds the cluster at rest.
func checkRollout(ctx context.Context, namespace string, services int, version string) error {
	got, _, err := kubectl.streams(ctx, "get", "deployments", "--namespace", namespace, "-o",
		"jsonpath={range .items[*]}{.status.observedGeneration}:{.status.replicas},{.status.updatedReplicas},{.status.readyReplicas} {end}")
	if err != nil {
		return err
	}
	if want := strings.Repeat(version+":1,1,1 ", services); got != want {
		return fmt.Errorf("the Deployments' generations and pods (all, updated, ready) are %q, not %q", got, want)
	}
	return awaitPods(ctx, namespace, services)
}

func clearPods(ctx context.Context, namespace string) error {
	if _, err := kubectl.output(ctx, "delete", "deployments", "--all", "--namespace", namespace); err != nil {
		return err
	}
	return awaitPods(ctx, namespace, 0)
}

func awaitPods(ctx context.Context, namespace string, want int) error {
	return poll(ctx, 200*time.Millisecond, func() error {
		names, _, err := kubectl.streams(ctx, "get", "pods", "--namespace", namespace, "-o", "name")
		if got := len(strings.Fields(names)); err == nil && got != want {
			err = fmt.Errorf("there are %d pods, not %d", got, want)
		}
		return err
	})
}
