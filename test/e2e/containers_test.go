package e2e

import (
	"strings"
	"testing"
)

// sleepers writes compose.yaml, where `<<: *idle` is a container that does nothing and stops at once.
func (p *project) sleepers(yaml string) {
	p.t.Helper()
	p.compose("x-idle: &idle {image: busybox, command: sleep 1000, init: true}\n" + yaml)
}

// inside runs a script in a service's container.
func (p *project) inside(service, script string) result {
	p.t.Helper()
	return p.try("exec", service, "sh", "-c", script)
}

const fetchFrom = "timeout 20 wget -qO- "

func TestConfigsAndSecretsReachTheContainer(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t).with("TOKEN=first-token", "SETTING=variable")
	p.write("password", "on-disk")
	p.sleepers(`
		services:
		  app:
		    <<: *idle
		    user: "7"
		    configs: [mounted, variable, {source: written, target: /etc/deep/app.conf, uid: "7", gid: "8", mode: 0o640}]
		    secrets: [mounted, {source: token, target: renamed, uid: "7", mode: 0o400}]
		configs:
		  mounted: {file: password}
		  variable: {environment: SETTING}
		  written: {content: "is $SETTING"}
		secrets:
		  mounted: {file: password}
		  token: {environment: TOKEN}`)
	p.run("up", "-d").omits("first-token")
	const show = `for f in /mounted /variable /etc/deep/app.conf /run/secrets/mounted /run/secrets/renamed; do echo "$f $(cat $f) $(stat -c '%u:%g %a' $f)"; done`
	want := []string{"/mounted on-disk", "/variable variable 0:0 444", "/etc/deep/app.conf is variable 7:8 640", "/run/secrets/mounted on-disk", "/run/secrets/renamed first-token 7:0 400"}
	p.inside("app", show).says(want...)
	p.run("run", "--rm", "app", "sh", "-c", show).says(want...)
	p.try("exec", "-u", "0", "app", "touch", "/run/secrets/mounted").exits(1).says("Read-only")
	equal(t, "the secret in docker inspect", strings.Contains(p.other("docker", "inspect", p.name+"-app-1"), "first-token"), false)

	p = p.with("TOKEN=second-token")
	p.run("plan").says("app").omits("first-token", "second-token")
	p.run("up", "-d")
	p.inside("app", show).says("second-token")
	p.write("password", "rotated")
	p.run("up", "-d")
	p.inside("app", show).says("/run/secrets/mounted rotated")
}

func TestContainerHooksShareItsVolumes(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t).with("TOKEN=token")
	p.write("out/log", "")
	p.write("password", "password")
	p.sleepers(`
		services:
		  app:
		    <<: *idle
		    command: [sh, -c, "cp /scratch/seed /out/seed; exec sleep 1000"]
		    environment: {INHERITED: inherited}
		    volumes: ["./out:/out", /scratch]
		    secrets: [copied, mounted]
		    pre_start:
		      - command: [sh, -c, "echo $$INHERITED $$(cat /run/secrets/*) >/scratch/seed; echo pre_start >>/out/log"]
		    post_start:
		      - {command: [sh, -c, "echo post_start $$PWD $$OWN >>/out/log"], working_dir: /tmp, environment: {OWN: own}}
		      - {command: [sh, -c, "test $$(id -u) = 9"], user: "9"}
		    pre_stop:
		      - command: [sh, -c, "echo pre_stop >>/out/log"]
		secrets: {copied: {environment: TOKEN}, mounted: {file: password}}`)
	p.run("up", "-d")
	equal(t, "what pre_start left in the anonymous volume", p.awaitFile("out/seed"), "inherited tokenpassword")
	p.run("up", "-d")
	p.run("down", "-v")
	equal(t, "the hooks that ran", p.read("out/log"), "pre_start\npost_start /tmp own\npre_stop\n")
	equal(t, "containers left", p.other("docker", "ps", "-aq", "--filter", "label=com.docker.compose.project="+p.name), "")
}

func TestFailingContainerHooks(t *testing.T) {
	t.Parallel()
	for _, hook := range []string{"pre_start", "post_start", "pre_stop"} {
		t.Run(hook, func(t *testing.T) {
			t.Parallel()
			p := newDockerProject(t)
			p.sleepers(`
				services:
				  app:
				    <<: *idle
				    network_mode: none
				    ` + hook + `: [{command: [sh, -c, "echo out of luck | tr a-z A-Z; exit $${CODE}"], environment: {CODE: "${CODE:-5}"}}]`)
			if failure := hook + "[0] exited with code 5"; hook == "pre_stop" {
				p.run("up", "-d")
				p.run("stop").says(failure)
			} else {
				p.try("up", "-d").exits(1).says(failure, "OUT OF LUCK")
				p.try("up", "-d").exits(1).says(failure)
			}
			equal(t, "running containers", p.other("docker", "ps", "-q", "--filter", "label=com.docker.compose.project="+p.name), "")
			p.with("CODE=0").run("up", "-d")
		})
	}
}

func TestSharedNamespacesAndVolumesFollowTheirOwner(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.sleepers(`
		services:
		  owner:
		    <<: *idle
		    command: [$SERVER]
		    environment: {PORT: 8000, VERSION: "${VERSION:-one}"}
		    volumes: ["$SERVER:$SERVER:ro", /shared]
		  sidecar: {<<: *idle, network_mode: "service:owner", volumes_from: ["owner:ro"]}`)
	check := func(version string) {
		t.Helper()
		p.inside("sidecar", "until "+fetchFrom+"127.0.0.1:8000; do sleep 0.1; done; cat /shared/note").exits(0).says(version, "kept")
	}
	p.run("up", "-d")
	p.inside("owner", "echo kept >/shared/note").exits(0)
	check("one")
	p.inside("sidecar", "touch /shared/note").exits(1).says("Read-only")
	p.with("VERSION=two").run("up", "-d")
	check("two")
	p.run("restart", "owner")
	check("two")
}

func TestNamesResolveOnlyOnSharedNetworks(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.sleepers(`
		services:
		  api:
		    <<: *idle
		    command: [$SERVER]
		    environment: {PORT: 80, VERSION: "${VERSION:-one}"}
		    volumes: ["$SERVER:$SERVER:ro"]
		    healthcheck: {test: "wget -qO- 127.0.0.1"}
		    networks: {front: {aliases: [public]}, back: {aliases: [private]}}
		  web: {<<: *idle, networks: [front], links: ["api:linked"]}
		  worker: {<<: *idle, networks: [back]}
		networks: {front: {internal: true}, back: {internal: true}}`)
	for _, version := range []string{"one", "two"} {
		p.with("VERSION="+version).run("up", "-d")
		for service, names := range map[string][]string{"web": {"api", "public", "linked", p.name + "-api-1"}, "worker": {"api", "private"}} {
			for _, name := range names {
				p.inside(service, fetchFrom+name).exits(0).says(version)
			}
		}
	}
	equal(t, "web's networks", p.other("docker", "inspect", "-f", "{{range $name, $_ := .NetworkSettings.Networks}}{{$name}} {{end}}", p.name+"-web-1"), p.name+"_front")
}

func TestChangedNetworkIsReplacedUnderItsServices(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.sleepers(`
		services:
		  app: {<<: *idle, volumes: [/kept]}
		  apart: {<<: *idle, network_mode: none}
		networks:
		  default: {ipam: {config: [{subnet: "10.213.${NET:-30}.0/24"}]}}`)
	p.run("up", "-d")
	p.inside("app", "echo kept >/kept/note; ip addr").exits(0).says("10.213.30.")
	apart := p.instance("apart").ID
	p = p.with("NET=31")
	p.run("up", "-d")
	p.inside("app", "cat /kept/note; ip addr").exits(0).says("kept", "10.213.31.")
	equal(t, "the container that is not on it", p.instance("apart").ID, apart)
	p.run("plan", "--exit-code")
}

func TestExternalNetworksAndVolumesAreNeverMadeOrRemoved(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	// The name and the labels are those of the project's own, as after a volume was marked external to guard it.
	name, label := p.name+"_outer", "--label=com.docker.compose.project="+p.name
	p.sleepers(`
		services:
		  app: {<<: *idle, networks: [outer], volumes: ["outer:/outer", "own:/own"]}
		networks: {outer: {external: true, name: ` + name + `}}
		volumes: {outer: {external: true, name: ` + name + `}, own: }`)
	refusal := p.try("up", "-d").exits(2)
	for _, kind := range []string{"network", "volume"} {
		refusal.says("docker " + kind + " create " + name)
		p.other("docker", kind, "create", label, name)
		t.Cleanup(func() {
			p.try("down", "-t", "0")
			p.startCommand(p.command("docker", kind, "rm", name)).wait()
		})
	}
	left := func(kind string) string {
		return strings.Join(strings.Fields(p.other("docker", kind, "ls", "--format", "{{.Name}}", "--filter", "name="+p.name)), " ")
	}
	p.run("up", "-d")
	p.run("down")
	equal(t, "volumes after down", left("volume"), name+" "+p.name+"_own")
	p.run("down", "-v")
	equal(t, "volumes after down -v", left("volume"), name)
	equal(t, "networks after down -v", left("network"), name)

	p.run("up", "-d")
	byName := *p
	byName.dir = t.TempDir()
	byName.run("-p", p.name, "down", "-v")
	equal(t, "volumes after down -v without the file", left("volume"), name)
	equal(t, "networks after down -v without the file", left("network"), name)

	// No up has seen this file, and it has no volume of its own.
	p.other("docker", "volume", "create", label, "--label=com.docker.compose.volume=own", p.name+"_own")
	t.Cleanup(func() { p.other("docker", "volume", "rm", "--force", p.name+"_own") })
	p.sleepers(`
		services: {app: *idle}
		volumes: {own: {external: true, name: ` + p.name + `_own}}`)
	p.run("down", "-v")
	equal(t, "volumes after one was marked external", left("volume"), name+" "+p.name+"_own")
}

func TestUseAPISocketBringsTheSocketAndCredentials(t *testing.T) {
	t.Parallel()
	socket := needEngineSocket(t)
	p := newDockerProject(t)
	p = p.with("DOCKER_CONFIG="+p.path("docker"), "DOCKER_HOST=unix://"+socket).
		onPath("docker-credential-own", `echo '{"Username": "me", "Secret": "helped"}'`)
	p.write("docker/config.json", `{"auths": {"plain.test": {"auth": "bWU6cGxhaW4="}}, "credHelpers": {"helped.test": "own"}}`)
	p.sleepers(`
		services:
		  app: {<<: *idle, use_api_socket: true, network_mode: none}`)
	p.run("up", "-d")
	p.inside("app", "test -S /var/run/docker.sock && cat $DOCKER_CONFIG/config.json").exits(0).
		says("plain.test", "bWU6cGxhaW4=", "helped.test", "bWU6aGVscGVk").omits("credHelpers")
}
