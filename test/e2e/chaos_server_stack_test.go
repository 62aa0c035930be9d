package e2e

import (
	"crypto/rand"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A version changes a layer of the image, a config, a read-only folder and a variable, in both services.
const shippedFile = `
	x-base: &base
	  image: ${COMPOSE_PROJECT_NAME}-app
	  init: true
	  command: [httpd, -f, -h, /static]
	  environment: {VERSION: %s}
	  configs: [settings]
	  healthcheck: {test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1/version"]}
	services:
	  store:
	    <<: *base
	    build: app
	    volumes: ["./static:/static:ro", "data:/data", "./uploads:/uploads"]
	  web:
	    <<: *base
	    volumes: ["./static:/static:ro"]
	    depends_on: {store: {condition: service_healthy}}
	    deploy: {update_config: {order: start-first, monitor: 0s}}
	    x-tutti: {endpoints: {http: {port: 80}}}
	configs: {settings: {file: settings}}
	volumes: {data: }`

// What a version adds to the image and to the folder, in KiB. Neither can be compressed.
const layerSize, folderSize = 2048, 256

// shippedStack is a stack on the lab's server that one trial after another updates, so that leftovers would add up.
type shippedStack struct {
	*project
	// version runs there, and data is what both the volume and the writable folder hold.
	version, data string
}

// shippedStacks holds those that no trial is using.
type shippedStacks struct {
	owner *testing.T
	mu    sync.Mutex
	idle  []*shippedStack
}

// borrow returns a whole stack. It goes to the next trial only if this one passes.
func (all *shippedStacks) borrow(t *testing.T) (s *shippedStack) {
	all.mu.Lock()
	if len(all.idle) > 0 {
		s, all.idle = all.idle[0], all.idle[1:]
	} else {
		// A record stays for as long as its image does, so this has to run after the project's own cleaning up.
		var name string
		all.owner.Cleanup(func() { forgetBuilds(name) })
		s = &shippedStack{project: newServerProject(all.owner)}
		name = s.name
	}
	all.mu.Unlock()
	s = &shippedStack{s.with(), s.version, s.data}
	s.t = t
	t.Cleanup(func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if !t.Failed() {
			all.idle = append(all.idle, s)
		}
	})
	if s.version == "" {
		s.version, s.data = "first", "first"
		s.edit(s.version)
		s.run("up", "-d")
		s.inStore("cp /uploads/notes /data/notes")
	}
	return s
}

// forgetBuilds removes the builder's records of the steps that name a project.
func forgetBuilds(name string) {
	if name != "" {
		_ = exec.Command("docker", "buildx", "prune", "--force", "--filter", "description~="+name).Run() // the classic builder has none
	}
}

func (s *shippedStack) edit(version string) {
	noise := func(kibibytes int) string {
		data := make([]byte, kibibytes<<10)
		rand.Read(data)
		return string(data)
	}
	s.composeForServer(fmt.Sprintf(shippedFile, version))
	s.write("app/Dockerfile", "FROM busybox\nCOPY "+s.name+" /app\n")
	s.write("app/"+s.name+"/noise", noise(layerSize))
	s.write("static/noise", noise(folderSize))
	// The last must reach the server only the first time.
	for _, name := range []string{"app/" + s.name + "/version", "static/version", "settings", "uploads/notes"} {
		s.write(name, version+"\n")
	}
}

// containersOf is a command that lists a service's containers on the server, but for tutti's relay.
func (s *shippedStack) containersOf(service string) string {
	return "docker ps -a --filter label=com.docker.compose.project=" + s.name + " --filter label=com.docker.compose.service=" + service +
		` --format '{{if not (.Label "tutti.relay")}}{{.ID}}{{end}}'`
}

func (s *shippedStack) inStore(script string) string {
	return s.onServer("docker exec $(" + s.containersOf("store") + ") sh -c '" + script + "'")
}

// note adds a line to the data.
func (s *shippedStack) note(line string) {
	s.inStore("echo " + line + " | tee -a /data/notes /uploads/notes")
	s.data += " " + line
}

// differsFrom asks the server's engine, and not tutti, whether all of the stack is at a version, with all its data.
func (s *shippedStack) differsFrom(version string) error {
	var script, want string
	for _, service := range []struct{ name, files, data string }{{"store", "/data/notes /uploads/notes", " " + s.data + " " + s.data}, {name: "web"}} {
		script += fmt.Sprintf(`for c in $(%s); do echo %s: $(docker exec $c sh -c 'echo $VERSION; cat /app/version /settings /static/version %s' 2>&1); done; `,
			s.containersOf(service.name), service.name, service.files)
		want += service.name + ":" + strings.Repeat(" "+version, 4) + service.data + "\n"
	}
	if got := s.onServer(script); got+"\n" != want {
		return fmt.Errorf("the server has\n%s\nand not\n%s", got, want)
	}
	return nil
}

// eachProcess is a script that runs a command for each process of this state folder's own tutti, with its id in $p
// and its arguments in $args.
func (s *shippedStack) eachProcess(command string) string {
	return `cd /proc; for p in [0-9]*; do
		[ $p/exe -ef "$HOME/` + s.name + `/bin/tutti" ] && args=$(tr '\0' ' ' <$p/cmdline | cut -d' ' -f2-) && { ` + command + `; }
	done; true`
}

// commandsRemains names what runs on the server for a command: an agent, what that has started, or the script around it.
func (s *shippedStack) commandsRemains() error {
	script := s.eachProcess(`case $args in daemon\ run*|gateway*|relay*) ;; *) echo $p $args;; esac`) +
		"; printf %s " + s.name + " | base64 | tr -d '\\n' | grep -lszxFf - [0-9]*/cmdline; true"
	if left := s.onServer(script); left != "" {
		return fmt.Errorf("these still run on the server:\n%s", left)
	}
	return nil
}

// surplus finds what the server keeps beyond the needs of so many revisions.
func (s *shippedStack) surplus(revisions int) error {
	images := strings.Fields(s.onServer("docker images --format '{{.Repository}}:{{.Tag}}={{.ID}}' | grep -F " + s.name + " | cut -d= -f2"))
	if n := len(slices.Compact(slices.Sorted(slices.Values(images)))); n > revisions {
		return fmt.Errorf("the server has %d images for %d revisions", n, revisions)
	}
	// The room for bookkeeping is less than a layer that was left behind.
	most := revisions*(folderSize+64) + layerSize/8
	used, err := strconv.Atoi(s.onServer("du -skc " + s.name + "/ship " + s.name + "/server | tail -1 | cut -f1"))
	if must(s.t, err); used > most {
		return fmt.Errorf("%d revisions take %d KiB, and not at most %d:\n%s", revisions, used, most, s.onServer("du -k -d2 "+s.name))
	}
	return nil
}
