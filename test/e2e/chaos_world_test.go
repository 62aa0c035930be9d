package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"tutti/internal/host/proc"
)

// world sees a trial's stack without asking tutti.
type world interface {
	// instances has "SERVICE VERSION" for each one that runs, and "SERVICE ended" for each that is kept.
	instances() []string
	// variable returns a value that all of a service's instances must agree on.
	variable(service, name string) string
	// exec runs a command in a service's only instance.
	exec(service string, command ...string) string
	// remains lists all that the stack has, of any kind.
	remains() []string
}

// role is one of tutti's own processes.
type role string

const (
	commandRole    role = "command"
	daemonRole     role = "daemon"
	supervisorRole role = "keeper"
	gatewayRole    role = "gateway"
)

// playing finds the background processes of the project's own state folder that have a role.
func (p *project) playing(role role) (found []proc.Identity) {
	p.t.Helper()
	table, err := proc.Table()
	must(p.t, err)
	for _, process := range table {
		if process.Name != "tutti" {
			continue
		}
		if args := proc.Args(process.PID); len(args) > 2 && args[1] == string(role) && strings.HasPrefix(args[len(args)-1]+"/", p.home+"/") {
			found = append(found, process.Identity)
		}
	}
	return found
}

func (p *project) agreed(name string, values []string) string {
	p.t.Helper()
	if len(slices.Compact(values)) != 1 {
		p.t.Fatalf("the instances' values of %s are %q", name, values)
	}
	return values[0]
}

func describeInstance(service, version string, runs bool) string {
	if !runs {
		return service + " ended"
	}
	return strings.TrimSpace(service + " " + version)
}

type processWorld struct{ p *project }

// byService finds the stack's processes by the variable that all descendants of an instance inherit.
func (w processWorld) byService() map[string][]int {
	table, err := proc.Table()
	must(w.p.t, err)
	found := map[string][]int{}
	for _, process := range table {
		instance, _, _ := strings.Cut(proc.Getenv(process.PID, "TUTTI_INSTANCE"), "@")
		if name, ours := strings.CutPrefix(instance, w.p.name+"-"); ours {
			service := name[:strings.LastIndex(name, "-")]
			found[service] = append(found[service], process.PID)
		}
	}
	return found
}

func (w processWorld) instances() (all []string) {
	for service, pids := range w.byService() {
		for _, pid := range pids {
			all = append(all, describeInstance(service, proc.Getenv(pid, "VERSION"), true))
		}
	}
	return all
}

func (w processWorld) variable(service, name string) string {
	var values []string
	for _, pid := range w.byService()[service] {
		values = append(values, proc.Getenv(pid, name))
	}
	return w.p.agreed(name, values)
}

func (w processWorld) exec(_ string, command ...string) string {
	return w.p.other(command[0], command[1:]...)
}

func (w processWorld) remains() []string {
	records, _ := filepath.Glob(filepath.Join(w.p.home, "stacks", "*", "processes", "*"))
	return append(w.instances(), records...)
}

type containerWorld struct{ p *project }

type seenContainer struct {
	Name   string
	State  struct{ Running bool }
	Config struct {
		Env    proc.Env
		Labels map[string]string
	}
}

func (w containerWorld) list(kind string, flags ...string) []string {
	return strings.Fields(w.p.other("docker", append([]string{kind, "ls", "-q", "--filter", "name=" + w.p.name}, flags...)...))
}

func (w containerWorld) containers() (all []seenContainer) {
	if ids := w.list("container", "-a"); len(ids) > 0 {
		must(w.p.t, json.Unmarshal([]byte(w.p.other("docker", append([]string{"inspect"}, ids...)...)), &all))
	}
	return all
}

func (w containerWorld) instances() (all []string) {
	for _, c := range w.containers() {
		service := c.Config.Labels["com.docker.compose.service"]
		if strings.HasSuffix(c.Name, "-relay") {
			service = "relay"
		} else if strings.HasSuffix(c.Name, "-local-names-bridge") {
			service = "names"
		} else if c.Name != fmt.Sprintf("/%s-%s-%s", w.p.name, service, c.Config.Labels["com.docker.compose.container-number"]) {
			service = c.Name // it has kept a temporary name
		}
		all = append(all, describeInstance(service, c.Config.Env.Get("VERSION"), c.State.Running))
	}
	if networks := w.list("network"); len(networks) != 1 {
		all = append(all, fmt.Sprint("the networks ", networks))
	}
	return all
}

func (w containerWorld) variable(service, name string) string {
	var values []string
	for _, c := range w.containers() {
		if c.Config.Labels["com.docker.compose.service"] == service && !strings.HasSuffix(c.Name, "-relay") {
			values = append(values, c.Config.Env.Get(name))
		}
	}
	return w.p.agreed(name, values)
}

func (w containerWorld) exec(service string, command ...string) string {
	return w.p.other("docker", append([]string{"exec", w.p.name + "-" + service + "-1"}, command...)...)
}

func (w containerWorld) remains() []string {
	pins := strings.Fields(w.p.other("docker", "images", "--format", "{{.Tag}}", "tutti-revision:"+w.p.name+".*"))
	return slices.Concat(w.list("container", "-a"), slices.DeleteFunc(w.list("network"), w.isMiscounted), w.list("volume"), pins)
}

// isMiscounted is true of an empty network that the engine lets no one remove, which is a rare bug of its own.
func (w containerWorld) isMiscounted(network string) bool {
	return w.p.other("docker", "network", "inspect", "--format", "{{len .Containers}}", network) == "0" &&
		strings.Contains(w.p.startCommand(w.p.command("docker", "network", "rm", network)).wait().stderr, "has active endpoints")
}

type clusterWorld struct{ p *project }

// pods has the name, service and phase of each. One that is being deleted is the cluster's to finish.
func (w clusterWorld) pods() (all [][]string) {
	const columns = `{{range .items}}{{if not .metadata.deletionTimestamp}}{{.metadata.name}} {{index .metadata.labels "tutti.service"}} {{.status.phase}}{{"\n"}}{{end}}{{end}}`
	for line := range strings.Lines(w.p.kubectl("get", "pods", "--output=go-template="+columns)) {
		all = append(all, strings.Fields(line))
	}
	return all
}

func (w clusterWorld) instances() (all []string) {
	for _, pod := range w.pods() {
		version, runs := "", pod[2] == "Running"
		if runs && pod[1] != "cache" {
			version = w.variableOf(pod[0], "VERSION")
		}
		all = append(all, describeInstance(pod[1], version, runs))
	}
	return append(all, strings.Fields(w.p.objects("lease"))...)
}

func (w clusterWorld) variableOf(pod, name string) string {
	return w.p.kubectl("exec", pod, "--", "sh", "-c", "echo $"+name)
}

func (w clusterWorld) podsOf(service string) (names []string) {
	for _, pod := range w.pods() {
		if pod[1] == service {
			names = append(names, pod[0])
		}
	}
	return names
}

func (w clusterWorld) variable(service, name string) string {
	var values []string
	for _, pod := range w.podsOf(service) {
		values = append(values, w.variableOf(pod, name))
	}
	return w.p.agreed(name, values)
}

func (w clusterWorld) exec(service string, command ...string) string {
	return w.p.kubectl(append([]string{"exec", w.p.agreed("the pod's name", w.podsOf(service)), "--"}, command...)...)
}

func (w clusterWorld) remains() []string {
	return strings.Fields(w.p.objects("deploy,job,pod,svc,secret,cm,pvc,lease"))
}
