package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

type (
	shownPlan struct {
		Steps, Unchanged []shownStep
		Resources        []struct{ Kind, Name, Action string }
	}
	shownStep struct {
		Service, Action, Reason, Downtime, Outcome string
		Changes                                    []struct{ Field, From, To string }
		Data                                       []string
		Instances                                  []struct{ Name, ID string }
	}
	shownHistory struct {
		Revisions []struct {
			Revision    int
			Outcome, At string
			Steps       []shownStep
		}
	}
)

// planned returns the plan's steps as "action service".
func (p *project) planned(args ...string) string {
	p.t.Helper()
	var steps []string
	for _, step := range decode[shownPlan](p.run(append([]string{"plan", "--json"}, args...)...)).Steps {
		steps = append(steps, step.Action+" "+step.Service)
	}
	return strings.Join(steps, ", ")
}

func (p *project) outcomes() string {
	p.t.Helper()
	var outcomes []string
	for _, revision := range decode[shownHistory](p.run("history", "--json")).Revisions {
		outcomes = append(outcomes, fmt.Sprint(revision.Revision, " ", revision.Outcome))
	}
	return strings.Join(outcomes, ", ")
}

func (p *project) idsOf(service string) string {
	p.t.Helper()
	var ids []string
	for _, instance := range p.service(service).Instances {
		ids = append(ids, instance.ID)
	}
	return strings.Join(ids, " ")
}

const twoIdlers = `
	services:
	  api:
	    <<: *base
	    command: [sleep, "600"]
	    environment: {MODE: "${MODE:-calm-value}"}
	    x-tutti: {process: $HOST}
	  worker:
	    <<: *base
	    command: [sleep, "601"]
	    x-tutti: {process: $HOST}`

func TestPlanShowsTheChangeAndMakesNone(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(twoIdlers)
		equal(t, "the first plan", p.planned(), "create api, create worker")
		equal(t, "services after it", len(p.status().Services), 0)
		p.run("up", "-d")
		p.run("plan", "--exit-code").says("nothing to do")

		before, edited := p.idsOf("api"), p.with("MODE=wild-value")
		edited.try("plan", "--exit-code").exits(3).says("~ update api", "environment.MODE: (hidden) → (hidden)", "downtime:", "left alone: worker").omits("wild-value")
		edited.run("up", "--dry-run").says("~ update api").omits("wild-value")
		step := decode[shownPlan](edited.run("plan", "--json", "--show-values")).Steps[0]
		equal(t, "changes", fmt.Sprint(step.Changes), "[{environment.MODE calm-value wild-value}]")
		equal(t, "api after planning", p.idsOf("api"), before)
		equal(t, "a scaled plan", p.planned("--scale", "worker=2"), "scale worker")

		p.run("stop", "worker")
		equal(t, "the plan after a stop", p.planned(), "start worker")
		edited.run("up", "-d")
		equal(t, "the plan after up", edited.planned(), "")
		p.run("kill", "--dry-run", "api").says("> kill api: it is sent SIGKILL", "instances: "+p.name+"-api-1").omits("nothing to do")
		p.try("exec", "--dry-run", "api", "true").exits(2)
		equal(t, "api after a dry run", p.service("api").State, "running")
	})
}

func TestPlanSeesDriftImagesAndFiles(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	image := p.name + "-app"
	build := func(version string) {
		p.write("image/Dockerfile", "FROM busybox\nENV BUILT="+version+"\n")
		p.other("docker", "build", "-q", "-t", image, "image")
	}
	build("one")
	t.Cleanup(func() { p.try("down", "-t", "0", "--rmi", "all") })
	p.write("token", "first-secret")
	p.compose(`
		services:
		  app:
		    image: ` + image + `
		    init: true
		    command: [sleep, "600"]
		    secrets: [token]
		    configs: [motd]
		secrets: {token: {file: ./token}}
		configs: {motd: {content: "${MOTD:-hello}"}}`)
	p.run("up", "-d")
	name := p.name + "-app-1"
	for _, drift := range []struct {
		docker []string
		want   string
	}{
		{[]string{"stop", name}, "> start app"},
		{[]string{"update", "--cpu-shares", "77", name}, "cpu_shares: 77 → (none)"},
		{[]string{"network", "disconnect", p.name + "_default", name}, "not attached to the network"},
		{[]string{"rm", "-f", name}, "went missing"},
	} {
		p.other("docker", drift.docker...)
		eventually(t, func() error {
			if plan := p.run("plan"); !strings.Contains(plan.stdout, drift.want) {
				return fmt.Errorf("want %q: %s", drift.want, plan)
			}
			return nil
		})
		p.run("up", "-d")
		equal(t, "the plan after fixing "+drift.docker[0], p.planned(), "")
	}

	p.with("MOTD=goodbye").run("plan", "--show-values").says("~ update app", "configs.motd.content").omits("goodbye")
	p.write("token", "second-secret")
	p.run("plan", "--show-values").says("~ update app", "secrets.token.content").omits("second-secret")
	p.run("up", "-d")

	first := p.other("docker", "inspect", "-f", "{{.Id}}", image)
	build("two")
	p.run("plan").says("there is a new image behind " + image)
	p.run("up", "-d")
	p.run("exec", "app", "env").says("BUILT=two")
	if tags := p.other("docker", "inspect", "-f", "{{.RepoTags}}", first); tags == "[]" {
		t.Fatal("the first revision's image is dangling, so a prune would take it")
	}
	p.run("rollback")
	p.run("exec", "app", "env").says("BUILT=one")
	p.run("down", "-t", "0", "-v")
	equal(t, "pins after down -v", p.other("docker", "images", "-q", "tutti-revision:"+p.name+".*"), "")
}

func TestHistoryAndRollback(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(twoIdlers + `
			  migrate:
			    <<: *base
			    command: [sh, -c, "echo $$MODE >> migrated"]
			    environment: {MODE: "${MODE:-calm-value}"}
			    x-tutti: {process: $HOST, job: on-change}`)
		p.run("up", "-d")
		p.try("rollback").exits(2).says("no earlier revision")
		p.run("up", "-d")
		p.with("MODE=wild-value").run("up", "-d")
		equal(t, "history", p.outcomes(), "1 succeeded, 2 succeeded")
		p.run("history", "1", "2").says("environment.MODE").omits("wild-value")
		p.run("history", "1", "2", "--show-values").says("environment.MODE: calm-value → wild-value")
		step := decode[shownHistory](p.run("history", "2", "--json")).Revisions[0].Steps[0]
		equal(t, "the step and its instance", fmt.Sprint(step.Action, step.Service, step.Outcome, step.Instances[0].ID), "updateapisucceeded"+p.idsOf("api"))

		api, worker := p.idsOf("api"), p.idsOf("worker")
		for _, bad := range [][]string{{"rollback", "9"}, {"rollback", "x"}, {"history", "1", "9"}, {"history", "9"}} {
			p.try(bad...).exits(2).says("revision")
		}
		p.run("rollback", "--dry-run").says("~ update api")
		equal(t, "api before the rollback", p.idsOf("api"), api)

		p.run("rollback")
		p.run("exec", "api", "env").says("MODE=calm-value")
		equal(t, "history", p.outcomes(), "1 succeeded, 2 succeeded, 3 succeeded")
		equal(t, "the worker", p.idsOf("worker"), worker)
		equal(t, "the job's runs", p.read("migrated"), "calm-value\nwild-value\n")
		equal(t, "ok", p.status().OK, true)

		p.run("stop", "worker")
		p.run("rollback", "2")
		equal(t, "a stopped service that the rollback does not change", p.service("worker").State, "stopped")
	})
}

func TestOldRevisionsArePruned(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  job: {command: [sh, -c, "exit $CODE # $RUN"], x-tutti: {process: true, job: on-change}}`)
	p.with("CODE=0", "RUN=0").run("up", "-d")
	for run := range 22 {
		p.with("CODE=1", fmt.Sprint("RUN=", run)).try("up", "-d").exits(1)
	}
	revisions := decode[shownHistory](p.run("history", "--json")).Revisions
	equal(t, "the last good one and the newest twenty", fmt.Sprint(len(revisions), revisions[0].Revision, revisions[1].Revision), "21 1 4")
}

func TestScaleTouchesOnlyTheDifference(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(twoIdlers)
		p.run("up", "-d")
		first, api := p.idsOf("worker"), p.idsOf("api")
		p.run("scale", "worker=3")
		three := p.idsOf("worker")
		if ids := strings.Fields(three); len(ids) != 3 || ids[0] != first {
			t.Fatalf("scaling up from %s gave %s", first, three)
		}
		for _, bad := range [][]string{
			{"scale", "worker=-1"}, {"scale", "wroker=1"}, {"scale", "worker"}, {"stop", "--index", "4", "worker"}, {"start", "--index", "0", "worker"},
			{"restart", "--index", "4", "worker"}, {"logs", "--index", "4", "worker"}, {"exec", "--index", "4", "worker", "true"},
		} {
			p.try(bad...).exits(2)
		}
		equal(t, "after bad input", p.idsOf("worker"), three)

		states := func() (all []string) {
			for _, instance := range p.service("worker").Instances {
				all = append(all, instance.State)
			}
			return all
		}
		p.run("stop", "--index", "2", "worker")
		equal(t, "states", fmt.Sprint(states()), "[running stopped running]")
		p.run("start", "--index", "2", "worker")
		before := p.service("worker").Instances
		p.run("restart", "--index", "3", "worker")
		after := p.service("worker").Instances
		if !slices.Equal(before[:2], after[:2]) || before[2].PID == after[2].PID {
			t.Fatalf("restarting the third changed %+v to %+v", before, after)
		}

		p.run("scale", "worker=2")
		equal(t, "after scaling down", p.idsOf("worker"), strings.Join(strings.Fields(three)[:2], " "))
		p.run("up", "-d")
		equal(t, "after the next up", p.idsOf("worker")+" "+p.idsOf("api"), first+" "+api)
		equal(t, "history", p.outcomes(), "1 succeeded")
	})
}

func TestStatsCountChildren(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  busy:
			    <<: *base
			    command: [sh, -c, "(while :; do :; done) & wait"]
			    stop_grace_period: 0s
			    x-tutti: {process: $HOST}
			  idle:
			    <<: *base
			    command: [sleep, "600"]
			    x-tutti: {process: $HOST}`)
		p.run("up", "-d")
		stats := decode[struct {
			Instances []struct {
				CPU       float64 `json:"cpu_percent"`
				Memory    int     `json:"memory_bytes"`
				Processes int
				Network   *struct{}
			}
		}](p.run("stats", "--json")).Instances
		busy, idle := stats[0], stats[1]
		if busy.CPU <= idle.CPU || busy.Processes <= idle.Processes || idle.Memory == 0 || (busy.Network != nil) != p.containers {
			t.Fatalf("busy: %+v, idle: %+v", busy, idle)
		}
		p.run("stats", "idle").says(p.name+"-idle-1", "%").omits("busy")
	})
}

func TestAnonymousVolumeFollowsItsService(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  db:
		    image: busybox
		    command: [sh, -c, "trap 'touch /data/told; while [ ! -e /data/go ]; do sleep 0.1; done; exit' TERM; sleep 600 & wait"]
		    stop_grace_period: 60s
		    environment: {MODE: "${MODE:-a}"}
		    volumes: [/data]`)
	p.run("up", "-d")
	p.run("exec", "db", "sh", "-c", "echo precious > /data/row")
	intact := func() { t.Helper(); p.run("exec", "db", "cat", "/data/row").says("precious") }

	// The update is killed while the old container is stopping and the new one exists.
	old := p.idsOf("db")
	p.with("MODE=b").run("plan").says("moves to the new instance")
	update := p.with("MODE=b").start("up", "-d")
	p.other("docker", "exec", old, "sh", "-c", "while [ ! -e /data/told ]; do sleep 0.1; done")
	daemon := p.daemonPID()
	must(t, update.Process.Kill())
	update.wait()
	p.killForGood(daemon)
	p.other("docker", "exec", "-d", old, "touch", "/data/go")
	p.with("MODE=c").run("up", "-d")
	intact()
	equal(t, "containers", p.other("docker", "ps", "-a", "--format", "{{.Names}}", "--filter", "label=com.docker.compose.project="+p.name), p.name+"-db-1")
	equal(t, "history", p.outcomes(), "1 succeeded, 2 interrupted, 3 succeeded")
	p.run("history", "2").says("not finished")

	p.run("rollback")
	intact()
	p.run("up", "-d", "--force-recreate")
	intact()
	volume := p.other("docker", "inspect", "-f", "{{(index .Mounts 0).Name}}", p.name+"-db-1")
	p.run("down").says(volume, "anonymous")
	p.other("docker", "volume", "rm", volume)
}

func TestAnonymousVolumeOutlastsABrokenUpdate(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  db:
		    image: ${IMAGE:-redis:7}
		    init: true
		    stop_grace_period: 0s
		    entrypoint: [sh, -c, "${COMMAND:-echo serving; exec sleep 600}"]
		    x-tutti: {ready: {log: serving}}
		    volumes: ["${PLACE:-/declared}"]
		    deploy: {update_config: {order: "${ORDER:-stop-first}", failure_action: "${ACTION:-rollback}"}}`)
	p.run("up", "-d")
	p.run("exec", "db", "touch", "/declared/row", "/data/row")
	broken := p.with("COMMAND=exit 3", "PLACE=/typo", "IMAGE=busybox")

	broken.try("up", "-d").exits(1).says("Rolled back", "at /declared is left behind")
	p.run("exec", "db", "ls", "/declared/row", "/data/row")

	broken.with("ORDER=start-first", "ACTION=pause").try("up", "-d").exits(1)
	p.with("COMMAND=echo serving; exec sleep 601").run("up", "-d")
	p.run("exec", "db", "ls", "/declared/row", "/data/row")

	p.run("up", "-d", "--renew-anon-volumes").says("is left behind")
	p.try("exec", "db", "ls", "/declared/row").exits(1)
}

func TestOnlyWhatHasRunCountsAsGood(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  a: {command: "${COMMAND:-exec sleep 600}", x-tutti: {process: true}}
		  b: {command: "exec sleep ${NAP:-600}", x-tutti: {process: true}}`)
	p.run("up", "-d")
	broken := p.with("COMMAND=exit 3")
	broken.try("up", "-d").exits(1)
	broken.run("up", "-d", "b")
	broken.with("NAP=601").run("up", "-d", "b")
	p.run("history", "1", "3").says("update b").omits("update a")
	broken.run("up", "--no-start", "a")
	equal(t, "history", p.outcomes(), "1 succeeded, 2 failed, 3 succeeded, 4 created")
	p.with("COMMAND=exit 4").try("up", "-d", "--rollback-on-failure").exits(1).says("Rolled back: revision 3")
	equal(t, "ok", p.status().OK, true)
}

func TestScaleBesideAStoppedReplica(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(twoIdlers)
	p.run("up", "-d", "--scale", "worker=2")
	serving := strings.Fields(p.idsOf("worker"))[1]
	p.run("stop", "--index", "1", "worker")
	p.run("scale", "worker=3")
	equal(t, "the stopped replica", p.service("worker").Instances[0].State, "stopped")
	p.run("scale", "worker=1")
	equal(t, "the replica that stays", p.idsOf("worker"), serving)
}

func TestFailedPullMovesNoAddress(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  web: {image: "${IMAGE:-nginx}", pull_policy: "${PULL:-missing}", x-tutti: {endpoints: {http: {port: 80, publish: $PUBLISH}}}}`)
	p.with(fmt.Sprint("PUBLISH=", freePort(t))).run("up", "-d")
	p = p.with(fmt.Sprint("PUBLISH=", freePort(t)))
	url := p.endpointURL("web")
	p.with("IMAGE="+p.name, "PULL=never").try("up", "-d").exits(1).says("no such image")
	equal(t, "the address", p.endpointURL("web"), url)
}
