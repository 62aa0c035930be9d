package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

type dryRun struct {
	Steps     []shownStep
	Resources []struct{ Kind, Name, Action string }
	NeedsYes  bool `json:"needs_yes"`
}

// world describes, by "kind name", what a plan may name: the instances, what the engine or the cluster has of the
// project, and the other stacks.
func (p *project) world() (things map[string]string, kinds []string) {
	p.t.Helper()
	things, kinds = map[string]string{}, []string{"stack"}
	shown := p.run("ps", "-a", "--json")
	for _, service := range decode[status](shown).Services {
		for _, i := range service.Instances {
			things["instance "+i.Name] = fmt.Sprint(i.ID, i.PID, i.State == "stopped")
		}
	}
	add := func(kind, names string) {
		for name := range strings.FieldsSeq(names) {
			things[kind+" "+name[strings.Index(name, "/")+1:]] = "exists"
		}
		kinds = append(kinds, kind)
	}
	if decode[struct{ Cluster *struct{} }](shown).Cluster != nil {
		add("claim", p.objects("pvc"))
		return things, kinds
	}
	if p.containers {
		for _, kind := range []string{"network", "volume"} {
			add(kind, p.other("docker", kind, "ls", "--format={{.Name}}", "--filter=label=com.docker.compose.project="+p.name))
		}
	}
	for name := range strings.FieldsSeq(p.stacks()) {
		if name != p.name {
			things["stack "+name] = fmt.Sprint(slices.ContainsFunc(decode[status](p.run("-p", name, "ps", "--json")).Services, func(s serviceStatus) bool { return s.State == "stopped" }))
		}
	}
	return things, kinds
}

// asPlanned runs a command after its dry run, which must change nothing, and name exactly what the command then changes.
func (p *project) asPlanned(args ...string) result {
	p.t.Helper()
	before, kinds := p.world()
	shown := p.run(append([]string{"--dry-run"}, append(args, "--json")...)...)
	if now, _ := p.world(); !maps.Equal(now, before) {
		p.t.Fatalf("the dry run has made %v of %v", now, before)
	}
	var planned, changed []string
	plan := decode[dryRun](shown)
	for _, step := range plan.Steps {
		for _, instance := range step.Instances {
			planned = append(planned, "instance "+instance.Name)
		}
	}
	for _, resource := range plan.Resources {
		if resource.Action != "keep" && slices.Contains(kinds, resource.Kind) {
			planned = append(planned, resource.Kind+" "+resource.Name)
		}
	}
	done := p.run(args...)
	after, _ := p.world()
	for thing, was := range before {
		if after[thing] != was {
			changed = append(changed, thing)
		}
	}
	slices.Sort(planned)
	if slices.Sort(changed); !slices.Equal(planned, changed) {
		p.t.Fatalf("it planned to change %q, and changed %q\n%s\n%s", planned, changed, shown, done)
	}
	return done
}

// foreseen returns the steps of a command's dry run as "action service".
func (p *project) foreseen(args ...string) string {
	p.t.Helper()
	var steps []string
	for _, step := range decode[dryRun](p.run(append(args, "--dry-run", "--json")...)).Steps {
		steps = append(steps, step.Action+" "+step.Service)
	}
	return strings.Join(steps, ", ")
}

func TestDryRunsOfDailyCommands(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			x-idle: &idle {<<: *base, command: [sleep, "600"], healthcheck: {test: [CMD, "true"]}, x-tutti: {process: $HOST}}
			services:
			  db: *idle
			  api: {<<: *idle, scale: 2, depends_on: {db: {condition: service_started, restart: true}}}
			  other: *idle`)
		p.run("down", "--dry-run").says("nothing to do")
		p.run("up", "-d")
		p.run("start", "--dry-run").says("nothing to do")
		p.run("rm", "--dry-run").says("nothing to do")
		p.try("stop", "apj", "--dry-run").exits(2).says("api")
		p.try("restart", "api", "--index", "3", "--dry-run").exits(2).says("#3; it has 1, 2")

		equal(t, "a restart", p.foreseen("restart", "db"), "restart db, restart api")
		p.asPlanned("restart", "db")
		p.asPlanned("restart", "api", "--index", "2")
		p.asPlanned("stop", "api", "--index", "1")
		p.run("scale", "api=1", "--dry-run").says("~ scale api", "instances: "+p.name+"-api-1").omits("api-2")
		p.run("rm", "--dry-run").says("- remove api", "replicas: 2 → 1", "left alone: ")
		p.asPlanned("scale", "api=1")
		equal(t, "a stop", p.foreseen("stop", "db", "api"), "stop api, stop db")
		p.asPlanned("stop", "db", "api")
		equal(t, "a second stop", p.foreseen("stop"), "stop other")
		equal(t, "a start", p.foreseen("start", "api"), "start db, start api")
		p.asPlanned("start", "api")
		p.asPlanned("rm", "-fs", "other")
		p.try("start", "other", "--dry-run").exits(1).says("no instance to start")
		p.run("down", "db", "-v", "--dry-run").says("- remove db").omits("- remove api")
		p.asPlanned("down", "db")
		p.asPlanned("down")
		p.run("down", "--dry-run").says("nothing to do")
	})
}

func TestDataThatDownDeletesIsInItsDryRun(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	const file = `
		services:
		  app: {image: busybox, init: true, command: [sleep, "600"], volumes: [%s]}
		volumes: {%s}`
	p.compose(fmt.Sprintf(file, "data:/data, lent:/lent, former:/former, /scratch, /dropped", "data: {}, lent: {}, former: {}"))
	p.run("up", "-d")
	p.compose(fmt.Sprintf(file, "data:/data, lent:/lent, /scratch", "data: {}, lent: {}"))
	p.run("up", "-d")
	outsider := strings.TrimSpace(p.other("docker", "run", "-d", "--network", p.name+"_default", "-v", p.name+"_lent:/lent", "busybox", "sleep", "600"))
	t.Cleanup(func() {
		p.other("docker", "rm", "-f", outsider)
		p.other("docker", "volume", "rm", "-f", p.name+"_former")
	})

	p.run("down", "--dry-run").says("/scratch is left behind", "/dropped in an earlier instance, and is left behind", "= keep volume "+p.name+"_data: its data stays").omits("deleted")
	p.run("rm", "-sv", "--dry-run").says("/scratch is deleted", "/dropped in an earlier instance, and is deleted").omits("_data")
	p.run("down", "-v", "--dry-run").says("/scratch is deleted", "- remove volume "+p.name+"_data: its data is deleted",
		"= keep volume "+p.name+"_former: the file does not declare it", "= keep volume "+p.name+"_lent: a container outside", "= keep network "+p.name+"_default")
	volumes := p.other("docker", "inspect", "--format={{range .Mounts}}{{if eq .Destination `/scratch`}}{{.Name}}{{end}}{{end}}", p.instance("app").ID)
	p.run("down", "-v", "--dry-run").says(volumes[:12])
	p.run("down", "-v").omits("left behind")
	equal(t, "the anonymous volume", p.other("docker", "volume", "ls", "-q", "--filter=name="+volumes[:12]), "")

	p.run("up", "-d")
	p.compose(fmt.Sprintf(file, "data:/data, lent:/lent", "data: {}, lent: {}"))
	p.asPlanned("down", "-v")
}

func TestDryRunOfDownCallsNoProvider(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.withProvider(`echo "tutti.result: {}"`, "")
	p.run("up", "-d")
	p.run("down", "--dry-run").says("- remove queue", "= keep resource queue: its data stays")
	p.asPlanned("down")
	p.run("down", "-v", "--dry-run").says("- remove resource queue").omits("nothing to do")
	equal(t, "the provider's runs", p.requests(), 1)
	p.asPlanned("down", "-v")
	equal(t, "its runs after down -v", p.requests(), 2)
	p.run("down", "-v", "--dry-run").says("nothing to do").omits("queue")
}

func TestDryRunsBetweenStacks(t *testing.T) {
	t.Parallel()
	a := newProject(t)
	b, billing := a.sibling(), a.sibling()
	billing.compose("services:" + server("api", "billing", ""))
	a.using(billing, billing.pathTo())
	b.using(billing, billing.pathTo())
	a.run("up", "-d")
	b.run("up", "-d")

	billing.run("down", "--dry-run").says("- remove api", "is used by", a.name, b.name, "--yes")
	billing.run("stop", "--dry-run").says("is used by", "out of reach")
	equal(t, "a used stack needs --yes", decode[dryRun](billing.run("down", "--dry-run", "--json")).NeedsYes, true)
	equal(t, "its user needs --yes", decode[dryRun](a.run("down", "--dry-run", "--json")).NeedsYes, false)
	namesake := a.sibling()
	namesake.compose("name: " + a.name + "\nservices:" + server("front", "1", ""))
	namesake.run("down", "--dry-run").says("- remove front", "belongs to the folder "+a.dir)
	namesake.try("down").exits(2)

	b.asPlanned("down")
	a.asPlanned("stop", "front")
	a.run("stop", "--dry-run").says("stop stack " + billing.name)
	a.asPlanned("stop")
	a.run("start", "--dry-run").says("start stack " + billing.name)
	a.asPlanned("start")
	a.run("down", "front", "--dry-run").says("- remove stack " + billing.name)
	a.asPlanned("down", "api", "front")
	a.asPlanned("down")
	equal(t, "stacks", a.stacks(), "")
}

func TestDryRunOfStartSeesANewAddress(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	billing := p.sibling()
	move := billing.movable()
	move(freePort(t))
	p.using(billing, "")
	p.run("up", "-d")
	p.run("stop")
	move(freePort(t))
	equal(t, "the plan", p.foreseen("start"), "start api, update front")
	p.asPlanned("start")
	equal(t, "the call", p.calls("front", "OTHER"), "billing")
}

func TestDryRunsOnACluster(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(fmt.Sprintf(`
	services:
	  db: {<<: {`+idlePod+`}, volumes: [data:/data], configs: [one]}
	  api: {<<: {`+idlePod+`}, depends_on: [db]}
	configs: {one: {content: "1"}}
	volumes: {data: {}}
	x-tutti: {targets: {kubernetes: {storage: {class: %s}}}}`, p.offerVolumes(1)))
	p.run("up", "-d")
	p.run("scale", "api=2", "--dry-run").says("~ scale api", "replicas: 1 → 2")
	p.run("restart", "api", "--dry-run").says("restart api", p.instance("api").Name)
	p.try("stop", "api", "--index", "1", "--dry-run").exits(2).says("a cluster replaces")
	p.run("down", "--dry-run").says("= keep claim data", "- remove ConfigMap one").omits("history")
	p.asPlanned("stop", "api", "-t", "0")
	equal(t, "a start", p.foreseen("start"), "start api")
	p.asPlanned("down", "db", "-t", "0")
	p.run("down", "-v", "--dry-run").says("- remove claim data", "- remove history")
	p.asPlanned("down", "-v")
	equal(t, "what is left", p.objects("deploy,secret,cm,pvc"), "")
}
