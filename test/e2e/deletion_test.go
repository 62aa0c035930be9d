package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// idleContainer is the inside of a YAML mapping for a container that is ready at once and stops at once.
const idleContainer = `image: busybox, init: true, command: [sleep, "600"], network_mode: none, healthcheck: {test: [CMD, "true"]}`

// fromElsewhere returns the project as a command outside its folder sees it.
func (p *project) fromElsewhere() *project {
	moved := *p
	moved.dir = filepath.Dir(p.dir)
	return &moved
}

// anonymousVolume returns the name of a service's volume at a path. It is removed with the test.
func (p *project) anonymousVolume(service, path string) string {
	p.t.Helper()
	name := p.other("docker", "inspect", "--format={{range .Mounts}}{{if eq .Destination `"+path+"`}}{{.Name}}{{end}}{{end}}", p.name+"-"+service+"-1")
	p.removeAtEnd(name)
	return name
}

// removeAtEnd takes the stack down and removes the volumes that the test has seen it keep.
func (p *project) removeAtEnd(volumes ...string) {
	p.t.Cleanup(func() {
		p.removeStack(p.name)
		if left := p.existing(volumes...); len(left) > 0 {
			p.other("docker", append([]string{"volume", "rm"}, left...)...)
		}
	})
}

// existing picks the volumes that the engine has.
func (p *project) existing(volumes ...string) []string {
	p.t.Helper()
	all := strings.Fields(p.other("docker", "volume", "ls", "-q"))
	return slices.DeleteFunc(slices.Clone(volumes), func(name string) bool { return !slices.Contains(all, name) })
}

// keepsOnly checks which of some volumes exist.
func (p *project) keepsOnly(among []string, want ...string) {
	p.t.Helper()
	equal(p.t, "the volumes", fmt.Sprint(p.existing(among...)), fmt.Sprint(want))
}

func TestDataOfAnotherFileStays(t *testing.T) {
	t.Parallel()
	for name, ups := range map[string][][]string{
		"one by one": {{"up", "-d"}, {"-f", "compose.test.yaml", "up", "-d"}},
		"together":   {{"-f", "compose.yaml", "-f", "compose.test.yaml", "up", "-d"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newDockerProject(t)
			p.write("compose.yaml", "services: {db: {"+idleContainer+", volumes: [/data, kept:/kept]}}\nvolumes: {kept: {}}")
			p.write("compose.test.yaml", "services: {test: {"+idleContainer+", volumes: [/data, results:/results]}}\nvolumes: {results: {}, kept: {}}")
			for _, up := range ups {
				p.run(up...)
			}
			db := p.instance("db")
			volumes := []string{p.anonymousVolume("db", "/data"), p.name + "_kept", p.anonymousVolume("test", "/data"), p.name + "_results"}

			p.run("-f", "compose.test.yaml", "rm", "-sv", "--dry-run").says("remove test").omits("remove db")
			p.run("-f", "compose.test.yaml", "down", "-v", "--dry-run").says("keep volume " + volumes[1]) // which both declare, and db mounts
			p.run("-f", "compose.test.yaml", "down", "-v").says("of another file", "db")
			p.keepsOnly(volumes, volumes[:2]...)
			equal(t, "the other file's instance", p.instance("db").ID, db.ID)
			p.run("-f", "compose.test.yaml", "down", "-v", "--remove-orphans", "--dry-run").says("remove db", "/data is left behind")

			// What is left is the first file's stack, by any way in.
			p.fromElsewhere().run("-p", p.name, "down", "-v")
			p.keepsOnly(volumes)
		})
	}
}

func TestDownLeavesTheProcessesOfAnotherFile(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + server("web", "1", "") + server("old", "1", ""))
	p.write("tools.yaml", `services: {tool: {command: [sleep, "600"], x-tutti: {process: true}}}`)
	p.run("up", "-d")
	url := p.endpointURL("web")
	p.run("-f", "tools.yaml", "up", "-d")
	p.run("-f", "tools.yaml", "pause")
	equal(t, "the first file's endpoint during a pause", versionAt(t, url), "1")
	p.run("-f", "tools.yaml", "down")
	equal(t, "the first file's endpoint", versionAt(t, url), "1")

	p.run("-f", "tools.yaml", "up", "-d")
	p.write("compose.yaml", "services: {web: {misspelt: 1}}")
	p.try("down").exits(2).says("services of other files")
	p.compose("services:" + server("web", "1", ""))
	equal(t, "what goes with the file", p.foreseen("down"), "remove old, remove web")
	p.run("down")
	equal(t, "what stays", p.states(), "tool=running")
	p.run("down", "--remove-orphans")
	equal(t, "the stacks", p.stacks(), "")
}

func TestDataOfAServiceThatLeftTheFile(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	const rest = "services: {app: {" + idleContainer + ", volumes: [/data]}"
	const both = rest + ", db: {" + idleContainer + ", volumes: [/data, rows:/rows]}}\nvolumes: {rows: {}}"
	p.write("compose.yaml", both)
	p.run("up", "-d")
	first := []string{p.anonymousVolume("db", "/data"), p.name + "_rows", p.anonymousVolume("app", "/data")}
	p.write("compose.yaml", rest+"}")
	p.run("down", "-v").says(first[0], first[1])
	p.keepsOnly(first, first[:2]...)
	equal(t, "the stacks", p.stacks(), "")

	p.write("compose.yaml", both)
	p.run("up", "-d")
	second := []string{p.anonymousVolume("db", "/data"), p.name + "_rows"}
	p.write("compose.yaml", rest+"}")
	p.run("down", "-v", "--remove-orphans")
	p.keepsOnly(second)
}

func TestDataOfAResourceThatLeftTheFileStays(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.withProvider(`echo "tutti.result: {}"`, "")
	p.run("up", "-d")
	p.compose("services: {}")
	p.run("down", "-v").says("Kept the data of queue", "--remove-orphans")
	p.fromElsewhere().run("-p", p.name, "down", "-v")
	equal(t, "the provider's runs", p.requests(), 1)
	p.run("down", "-v", "--remove-orphans")
	equal(t, "its runs on request", p.requests(), 2)
}

func TestDataThatTheFileDisownsStaysByEveryWayIn(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	const file = "services: {app: {" + idleContainer + ", volumes: [own:/own, chosen:/chosen%s]}}\nvolumes: {own: {}, chosen: {name: '${COMPOSE_PROJECT_NAME}_${WHICH:-none}'}%s}"
	volumes := []string{p.name + "_left", p.name + "_lent", p.name + "_own", p.name + "_chosen"}
	p.removeAtEnd(volumes...)
	at, chosen := p.ui(), p.with("WHICH=chosen")
	for _, way := range []struct {
		name    string
		applied bool
		down    func()
	}{
		{"the folder", false, func() { chosen.run("down", "-v") }},
		{"-p", false, func() { p.fromElsewhere().run("-p", p.name, "down", "-v") }},
		{"the API", true, func() {
			equal(t, "the outcome", at.outcome(at.post("/stacks/"+p.name+"/operations", `{"kind": "down", "volumes": true}`)), "succeeded")
		}},
	} {
		t.Log("through", way.name)
		p.write("compose.yaml", fmt.Sprintf(file, ", left:/left, lent:/lent", ", left: {}, lent: {}"))
		chosen.run("up", "-d")
		p.write("compose.yaml", fmt.Sprintf(file, "", ", lent: {external: true, name: "+p.name+"_lent}"))
		if way.applied {
			chosen.run("up", "-d")
			p.write("compose.yaml", "services: [") // so that only the last revision can tell
		}
		way.down()
		p.keepsOnly(volumes, volumes[:2]...)
	}
}

func TestDataUnderANameRefusesAnInstall(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.write("apps/store/compose.yaml", "services: {db: {"+idleContainer+", volumes: [data:/data]}}\nvolumes: {data: {}}")
	p.run("catalog", "add", "team", p.path("apps"))
	volumes := []string{p.name + "_other", p.name + "_data"}
	p.removeAtEnd(volumes...)
	install := []string{"install", "store", "--name", p.name, "--yes"}

	// This is all that `docker compose down` leaves of a project.
	p.other("docker", "volume", "create", "--label=com.docker.compose.project="+p.name, "--label=com.docker.compose.volume=other", volumes[0])
	p.try(install...).exits(2).says("another name")
	p.ui().post("/installs", `{"app": "store", "name": "`+p.name+`"}`).isProblem(http.StatusUnprocessableEntity, "tutti:name")
	p.try("uninstall", "-v", p.name).exits(2)
	p.other("docker", "volume", "rm", volumes[0])

	p.other("docker", "volume", "create", volumes[1])
	p.try(install...).exits(2).says(volumes[1], "another name")
	p.other("docker", "volume", "rm", volumes[1])

	p.run(install...)
	p.run("uninstall", "-v", p.name)
	p.keepsOnly(volumes)
}

func TestAFileDoesNotTakeOverAnUninstalledApp(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("apps/notes/compose.yaml", `services: {web: {command: [sleep, "600"], x-tutti: {process: true}}}`)
	p.run("catalog", "add", "team", p.path("apps"))
	p.run("install", "notes", "--name", p.name, "--yes")
	p.run("uninstall", p.name)
	p.compose("services:" + server("web", "1", ""))
	p.try("up", "-d").exits(2).says("belongs to the folder")
	p.run("down", "-v", "--yes")
	p.run("uninstall", "-v", p.name, "--dry-run").says("- remove app notes")
}

func TestDataThatNoQuestionListedStays(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.write("compose.yaml", "services: {a: &a {"+idleContainer+", volumes: [/data]}, b: *a}")
	p.run("up", "-d")
	volumes := []string{p.anonymousVolume("b", "/data"), p.anonymousVolume("a", "/data")}
	p.run("stop", "a")

	command := p.command("tutti", "rm", "-v")
	answer, err := command.StdinPipe()
	must(t, err)
	rm := p.startCommand(command)
	rm.awaitOutput("[y/N]")
	p.run("stop", "b")
	_, err = fmt.Fprintln(answer, "y")
	must(t, err)
	rm.wait().exits(0).says(p.name+"-a-1", volumes[1]).omits(p.name+"-b-1", volumes[0])
	p.keepsOnly(volumes, volumes[0])
	equal(t, "the instances", p.other("docker", "ps", "-a", "--format={{.Names}}", "--filter=name="+p.name), p.name+"-b-1")
}

func TestOnlyForceRecreateRunsAFinishedOnceJobAgain(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`
		services:
		  seed: {command: [sh, -c, "echo >>runs"], x-tutti: {process: true, job: once}}
		  web: {command: [sleep, "600"], depends_on: {seed: {condition: service_completed_successfully}}, x-tutti: {process: true}}`)
	p.run("up", "-d")
	p.run("up", "-d", "-V")
	p.run("up", "-d", "--always-recreate-deps", "web")
	p.run("down")
	p.write("tools.yaml", `services: {tool: {command: [sleep, "600"], x-tutti: {process: true}}}`)
	p.run("-f", "tools.yaml", "up", "-d")
	p.run("-f", "tools.yaml", "down", "-v")
	p.run("up", "-d")
	equal(t, "the runs", p.read("runs"), "\n")
	p.run("up", "-d", "-V", "--force-recreate")
	equal(t, "the runs on request", p.read("runs"), "\n\n")
}

func TestClusterRemovalKeepsWhatIsNotTheFiles(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	const app = "services: {app: {" + idlePod + ", volumes: [own:/own]}"
	p.write("compose.yaml", app+", cache: {provider: {type: redis}}}\nvolumes: {own: {}}")
	p.write("compose.test.yaml", "services: {test: {"+idlePod+", volumes: [results:/results]}}\nvolumes: {results: {}}")
	p.run("up", "--no-start")
	p.run("-f", "compose.test.yaml", "up", "--no-start")
	data := func() string {
		return strings.Join(strings.Fields(p.kubectl("get", "pvc,secret", "--selector=tutti.data", "--output=name")), " ")
	}
	const ofCache = "persistentvolumeclaim/cache-redis secret/cache-redis-password"

	// A teammate's checkout is elsewhere, and has the same two files.
	p.teammate().run("-f", "compose.test.yaml", "down", "-v")
	equal(t, "the other file's workloads", p.objects("deploy"), "deployment.apps/app deployment.apps/cache")
	equal(t, "the other file's data", data(), strings.Replace(ofCache, " ", " persistentvolumeclaim/own ", 1))

	p.write("compose.yaml", app+"}\nvolumes: {own: {}}")
	p.run("down", "-v")
	equal(t, "the data of a resource that has left the file", data(), ofCache)
	p.asPlanned("down", "-v", "--remove-orphans")
	equal(t, "what is left", p.objects("deploy,secret,pvc"), "")
}
