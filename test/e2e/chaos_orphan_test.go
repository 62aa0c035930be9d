package e2e

import (
	"os"
	"syscall"
	"testing"
)

func TestChaosDeletedHomeWithASupervisorThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + server("api", "1", ""))
	p.run("up", "-d")
	api := identify(t, p.instance("api").PID)
	supervisor := identify(t, api.Parent)
	p.run("daemon", "stop")
	must(t, syscall.Kill(supervisor.PID, syscall.SIGSTOP))
	t.Cleanup(func() {
		if supervisor.Alive() {
			must(t, syscall.Kill(supervisor.PID, syscall.SIGCONT))
		}
	})
	must(t, os.RemoveAll(p.home))
	p.run("up", "-d")
	equal(t, "the earlier process runs", api.Alive(), false)
	awaitGone(t, supervisor.Identity)
	equal(t, "the host's processes", p.hostProcesses(), p.name+"-api-1")
	equal(t, "its answer", versionAt(t, p.endpointURL("api")), "1")
}

func TestChaosSuspendedProcessIsNamed(t *testing.T) {
	t.Parallel()
	for name, role := range map[string]role{"daemon": daemonRole, "supervisor": supervisorRole} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t)
			p.compose("services:" + server("api", "1", ""))
			p.run("up", "-d")
			suspended := p.playing(role)[0]
			must(t, syscall.Kill(suspended.PID, syscall.SIGSTOP))
			ended := p.try("up", "-d")
			killOutright(t, suspended.PID)
			ended.exits(1).says("the "+name+" has not answered", string(role)+".lock")
			p.run("up", "-d")
			equal(t, "the host's processes", p.hostProcesses(), p.name+"-api-1")
		})
	}
}
