package main

import (
	"path/filepath"
	"strings"
	"time"
)

// clusterCase has tutti and Helm deploy the same objects, each to a new namespace.
func clusterCase(setup *trial) benchCase {
	setup.needCluster()
	needPrograms("helm")
	helmVersion, _, _ := strings.Cut(setup.run("helm", "version", "--template", "{{.Version}}"), "+")
	s := loadStack(setup.ctx, "cluster")
	// deploy returns its own time. cold has it stop tutti's daemon first.
	script := func(deploy func(t *trial, tutti tool, cold bool) float64) contender {
		return func(t *trial) []float64 {
			t.ownNamespace(setup)
			t.onEnd(func() { t.kubectl().run("delete", "deployments", "--all") })
			t.onEnd(t.stopDaemon)
			step := func(version string, cold bool) float64 {
				t.env = append(t.env, "VERSION="+version)
				took := deploy(t, t.tool(*binary, "-p", t.name, "-f", s.Files[0]), cold)
				t.checkRollout(len(s.Services), version)
				return took
			}
			return []float64{step("1", true), step("1", false), step("2", false), step("2", true)}
		}
	}
	return benchCase{
		rows: []row{
			{"a first deploy, daemon cold", seconds, noSlower},
			{"nothing to do, daemon warm", seconds, halfTheTime},
			{"an update of all, daemon warm", seconds, noSlower},
			{"nothing to do, daemon cold", seconds, halfTheTime},
		},
		peerName: "Helm " + strings.TrimPrefix(helmVersion, "v"),
		tutti: script(func(t *trial, tutti tool, cold bool) float64 {
			if cold {
				t.stopDaemon()
			}
			return tutti.time("up", "-d", "--target", "kubernetes")
		}),
		// The objects are a plain file in the chart, so Helm has nothing to expand.
		peer: script(func(t *trial, tutti tool, _ bool) float64 {
			t.write("chart/objects.yaml", tutti.run("render", "--show-values")+"\n")
			t.write("chart/templates/all.yaml", `{{ .Files.Get "objects.yaml" }}`)
			chart := filepath.Dir(t.write("chart/Chart.yaml", "{apiVersion: v2, name: bench, version: 1.0.0}\n"))
			return t.tool("helm").time("upgrade", "--install", "--wait", "--create-namespace", "--namespace", t.name, t.name, chart)
		}),
	}
}

func (t *trial) kubectl() tool { return t.tool("kubectl", "--namespace", t.name) }

// ownNamespace ends the trial once its pods have gone. Deleting a namespace keeps the API server busy some seconds
// later, which would fall on the next run, so that is left to the end of the case.
func (t *trial) ownNamespace(setup *trial) {
	setup.onEnd(func() { setup.run("kubectl", "delete", "namespace", "--ignore-not-found", t.name) })
	t.onEnd(func() { t.awaitPods(0) })
}

// checkRollout makes sure that each Deployment is in the generation of its version, with only a ready pod of that.
// It then lets the pods before them go, so that the next step finds the cluster at rest.
func (t *trial) checkRollout(services int, version string) {
	got := t.kubectl().run("get", "deployments", "-o",
		"jsonpath={range .items[*]}{.status.observedGeneration}:{.status.replicas},{.status.updatedReplicas},{.status.readyReplicas} {end}")
	want := strings.TrimSpace(strings.Repeat(version+":1,1,1 ", services))
	expect(got == want, "the Deployments' generations and pods (all, updated, ready) are %q, not %q", got, want)
	t.awaitPods(services)
}

func (t *trial) awaitPods(want int) {
	poll(t.ctx, 200*time.Millisecond, func() {
		got := len(strings.Fields(t.kubectl().run("get", "pods", "-o", "name")))
		expect(got == want, "there are %d pods, not %d", got, want)
	})
}
