package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tutti/test/relay"
)

// server is a trial's own folder on the lab's server. The trial's ssh gets there through link.
type server struct {
	*relay.Relay
	trial               *trial
	destination, folder string
}

// needServer takes only the lab's, since the cases put programs and containers there.
func (t *trial) needServer() {
	destination := os.Getenv("LAB_SERVER")
	need(destination != "", "the lab's server (`lab/lab up server`)")
	t.run("ssh", destination, "docker", "info")
}

func (t *trial) server() *server {
	s := &server{trial: t, destination: os.Getenv("LAB_SERVER")}
	s.Relay = must(relay.Start(s.destination, filepath.Join(t.dir, "link")))
	t.onEnd(s.Close)
	t.env = append(t.env, s.Path())
	s.folder = s.run("mkdir " + t.name + " && cd " + t.name + " && pwd")
	t.onEnd(func() { s.run("chmod -R u+w " + s.folder + " && rm -r " + s.folder) })
	return s
}

func (s *server) ssh() tool { return s.trial.tool(s.Program(), s.destination) }

func (s *server) run(script string) string { return s.ssh().run(script) }

// put copies a file into the folder.
func (s *server) put(path string) string {
	file, there := must(os.Open(path)), s.folder+"/"+filepath.Base(path)
	defer file.Close()
	command := s.ssh().command(fmt.Sprintf("cat >%[1]s && chmod 700 %[1]s", there))
	command.Stdin = file
	output(command)
	return there
}

// target is the end of a Compose file whose target `prod` is this folder. more has further keys of it.
func (s *server) target(more ...string) string {
	keys := append([]string{"type: ssh", "host: " + s.destination, "home: " + s.folder + "/home"}, more...)
	return "x-tutti: {targets: {prod: {" + strings.Join(keys, ", ") + "}}}\n"
}

// tutti returns a command line for each file's stack on the server, and leaves nothing of them there.
func (s *server) tutti(files ...string) (projects []tool) {
	t := s.trial
	for i, file := range files {
		projects = append(projects, t.tool(*binary, "--target", "prod", "-p", fmt.Sprintf("%s-%d", t.name, i), "-f", file))
	}
	t.onEnd(func() { projects[0].run("daemon", "stop") })
	t.onEnd(func() { projects[0].run("daemon", "uninstall") })
	for _, project := range projects {
		t.onEnd(func() { project.run("down", "-v", "--yes", "-t", "0") })
	}
	return projects
}

// forgetImages removes the images that bear the trial's name, on both machines.
func (s *server) forgetImages() {
	t := s.trial
	t.onEnd(func() {
		for _, docker := range []tool{t.tool("docker"), t.tool(s.Program(), s.destination, "docker")} {
			names := strings.Fields(docker.run("images", "--format", "{{.Repository}}:{{.Tag}}"))
			if names = slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, t.name) }); len(names) > 0 {
				docker.run(append([]string{"rmi"}, names...)...)
			}
		}
	})
}

// forgetBuilds removes the builder's records of the steps that mention the trial's name.
func (t *trial) forgetBuilds() {
	// The classic builder keeps none.
	t.onEnd(func() {
		if t.tool("docker").succeeds("buildx", "version") {
			t.run("docker", "buildx", "prune", "--force", "--filter", "description~="+t.name)
		}
	})
}
