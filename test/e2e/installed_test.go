package e2e

import (
	"os"
	"testing"
)

func TestMetronomeExampleRunsOutsideTheCheckoutAsAnOrdinaryUser(t *testing.T) {
	t.Parallel()
	p := newProject(t).with("BEAT=")
	must(t, os.CopyFS(p.dir, os.DirFS("../../examples/metronome")))
	p = p.with("COMPOSE_PROJECT_NAME=" + p.name)
	try := p.unprivileged()
	defer try("down")
	try("up", "-d").exits(0)
	try("logs").exits(0).says("440 Hz", "tick")
}
