package e2e

import "testing"

// Each old replica ends only when all have been asked to, so taking turns would run into the grace period.
func TestReplicasWithNoPaceAreReplacedTogether(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  worker:
		    command: "trap 'echo >> stopping$VERSION; until [ $$(wc -l < stopping$VERSION) = 3 ]; do sleep 0.05; done; printf x >> ended; exit' TERM; echo ready; sleep 600 & wait"
		    stop_grace_period: 60s
		    scale: 3
		    x-tutti: {process: true, ready: {log: ready}}`)
	p.with("VERSION=a").run("up", "-d")
	p.with("VERSION=b").run("up", "-d")
	equal(t, "the replicas that were stopping together", p.read("ended"), "xxx")
}
