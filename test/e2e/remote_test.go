package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAStackFromGitFollowsItsBranch(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p = p.with("COMPOSE_PATH_SEPARATOR=,", "COMPOSE_FILE=file://"+p.path("repo")+"#main")
	commit := func(seconds string) {
		p.write("repo/compose.yaml", "services: {api: {command: exec sleep "+seconds+", x-tutti: {process: true}}}")
		p.other("sh", "-ec", "cd repo; git init -qb main; git add .; git -c user.name=t -c user.email=t@t commit -qm next")
	}
	commit("600")
	p.try("up", "-d").exits(2).says("exec sleep 600", "--yes")
	equal(t, "the states, with no answer", p.states(), "")
	p.run("up", "-d", "--yes")
	before := p.instance("api").ID

	// The new commit has another folder, but needs no --yes to take the stack over.
	commit("601")
	p.other("sh", "-c", `echo y | "$0" up -d`, filepath.Join(binDir, "tutti"))
	equal(t, "replaced", p.instance("api").ID != before, true)

	must(t, os.RemoveAll(p.path("repo")))
	p.run("down", "-v")
	equal(t, "the states", p.states(), "")
}
