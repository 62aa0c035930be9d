package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// shortDir returns a folder whose path leaves room for a socket's name.
func shortDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "tutti") //nolint:usetesting // t.TempDir is too long
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// sshAgent starts an agent that holds a new key, which is also in a file. It returns the agent's socket.
func (p *project) sshAgent(file string) string {
	p.t.Helper()
	socket := filepath.Join(shortDir(p.t), "agent")
	p.other(needProgram(p.t, "ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-C", "the-agents-key", "-f", file)
	p.startCommand(p.command("ssh-agent", "-D", "-a", socket)).awaitOutput("SSH_AUTH_SOCK")
	p.with("SSH_AUTH_SOCK="+socket).other("ssh-add", file)
	return socket
}

func TestBuildGetsSecretsAgentsAndContexts(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p = p.with("SSH_AUTH_SOCK=" + p.sshAgent("key"))
	server, err := os.ReadFile(filepath.Join(binDir, "server-linux"))
	must(t, err)
	p.write("tools/server", string(server))
	p.write("pass,word", "in-a-file")
	p.write(".env", "TOKEN=in-a-variable")
	p.write("shared/note", "from-a-folder")
	p.markedImage(p.name+"-given", "given")
	p.write("app/Dockerfile", `FROM base
		COPY --from=folder note /found/folder
		COPY --from=given /bin/true /found/given
		RUN --mount=type=secret,id=renamed --mount=type=secret,id=variable cat /run/secrets/renamed /run/secrets/variable | rev >/found/secrets
		RUN --mount=type=ssh,required --mount=from=tools,target=/tools /tools/server ssh-key >/found/agent
		RUN --mount=type=ssh,id=key,required --mount=from=tools,target=/tools /tools/server ssh-key >/found/key`)
	// The cache knows nothing of secrets and agents, so the project's name keeps an earlier run's steps out.
	p.write("base/Dockerfile", "FROM busybox\nARG VERSION\nRUN echo base-$VERSION "+p.name+" >/base")
	p.compose(`
		services:
		  app:
		    command: sleep 1000
		    init: true
		    build:
		      context: app
		      secrets: [{source: file, target: renamed}, variable]
		      ssh: [default, key=./key]
		      additional_contexts: {base: "service:base", folder: ./shared, tools: ./tools, given: "docker-image://${COMPOSE_PROJECT_NAME}-given"}
		  base: {build: {context: base, args: {VERSION: "${VERSION:-one}"}}, scale: 0}
		secrets: {file: {file: "./pass,word"}, variable: {environment: TOKEN}}`)
	p.run("up", "-d").omits("in-a-file", "in-a-variable")
	key := strings.Fields(p.read("key.pub"))[1]
	p.inside("app", "cat /base /found/folder; rev /found/secrets; ls /found").says("base-one", "from-a-folder", "in-a-filein-a-variable", "given")
	p.inside("app", "cat /found/agent").says(key)
	p.inside("app", "cat /found/key").says(key)
	p.inside("app", "ls /run/secrets/renamed").exits(1)

	p.with("VERSION=two").run("build", "app")
	p.run("up", "-d")
	p.inside("app", "cat /base").says("base-two")
}

func TestBuildCachesAndProvenance(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	registry := needLabRegistry(t)
	p.write("Dockerfile", "FROM busybox\nARG KIND\nRUN echo $KIND "+p.name+" >/stamp\n")
	p.compose(fmt.Sprintf(`
		services:
		  inline:
		    image: %[1]s/inline
		    build: {args: {KIND: inline}, cache_to: [type=inline], cache_from: [%[1]s/inline], provenance: mode=max}
		  local:
		    build: {args: {KIND: local}, cache_to: ["type=local,dest=cache"], cache_from: ["type=local,src=cache"]}
		  registry:
		    build: {args: {KIND: registry}, cache_to: ["type=registry,ref=%[1]s/cache"], cache_from: ["type=registry,ref=%[1]s/cache"]}`, registry+"/"+p.name))
	p.run("build", "--push")
	inline := registry + "/" + p.name + "/inline"
	pushed := documentsOf(t, "http://"+registry+"/v2/"+p.name+"/inline", "manifests/latest")
	equal(t, "provenance with the steps that mode=max adds", strings.Contains(pushed, "llbDefinition"), true)
	equal(t, "an inline cache", strings.Contains(pushed, "moby.buildkit.cache.v0"), true)

	// The first build found no caches, and said so with ERROR.
	p.other("docker", "rmi", inline)
	p.run("--progress", "plain", "build").omits("ERROR", "WARN").says(
		"importing cache manifest from "+inline, "importing cache manifest from local:", "importing cache manifest from "+registry+"/"+p.name+"/cache")
}

// documentsOf joins the JSON at a path of a registry's repository with all the JSON that it leads to.
func documentsOf(t *testing.T, repository, path string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, repository+"/"+path, nil)
	must(t, err)
	request.Header["Accept"] = []string{ocispec.MediaTypeImageIndex, ocispec.MediaTypeImageManifest}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	must(t, err)
	all := string(data)
	if !strings.HasPrefix(path, "manifests/") {
		return all
	}
	var document struct {
		Manifests, Layers []ocispec.Descriptor
		Config            ocispec.Descriptor
	}
	must(t, json.Unmarshal(data, &document))
	for _, manifest := range document.Manifests {
		all += documentsOf(t, repository, "manifests/"+manifest.Digest.String())
	}
	for _, blob := range append(document.Layers, document.Config) {
		if strings.HasSuffix(blob.MediaType, "+json") {
			all += documentsOf(t, repository, "blobs/"+blob.Digest.String())
		}
	}
	return all
}

// otherBuilder makes a builder that, like one in a container, keeps its images unless it is told to load them. It
// reaches the engine's BuildKit as a remote one, since no image of BuildKit can be fetched here.
func (p *project) otherBuilder(name string) {
	p.t.Helper()
	socket := filepath.Join(shortDir(p.t), "buildkit")
	listener, err := net.Listen("unix", socket)
	must(p.t, err)
	p.t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer connection.Close()
				dial := exec.Command("docker", "buildx", "dial-stdio", "--builder=default")
				dial.Stdin, dial.Stdout, dial.WaitDelay = connection, connection, time.Second
				_ = dial.Run() // it ends with the connection
			}()
		}
	}()
	p.other("docker", "buildx", "create", "--name", name, "--driver", "remote", "unix://"+socket)
}

func TestBuildsOnTheChosenBuilder(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	// As /var/run/docker.sock is on most machines, the user's address of the engine is a link.
	link := filepath.Join(shortDir(t), "docker.sock")
	must(t, os.Symlink(needEngineSocket(t), link))
	p = p.with("DOCKER_CONFIG="+p.path("docker"), "DOCKER_HOST=unix://"+link)
	p.otherBuilder("other")
	p.compose(`
		services:
		  base: {build: ., scale: 0}
		  app:
		    build: {context: ., dockerfile_inline: FROM base, additional_contexts: {base: "service:base"}}
		    command: sleep 1000
		    init: true`)
	p.other("docker", "buildx", "use", "other")
	p.versioned("one")
	p.run("up", "-d").says(`building with "other" instance`, "OCI load from client")
	p.inside("app", "cat /version").says("one")

	p.write("docker/config.json", `{"aliases": {"builder": "buildx"}}`) // what `docker buildx install` writes
	p.versioned("two")
	p.run("up", "-d", "--build").says(`building with "other" instance`)
	p.inside("app", "cat /version").says("two")
	p.run("--progress", "plain", "build", "--builder", "default", "base").says(`building with "default" instance`)
	p.with("BUILDX_BUILDER=absent").try("build", "base").exits(1).says(`no builder "absent" found`)
}

func TestEngineBuildsWithItsOwnProgramAlone(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	program := "docker"
	if os.Getenv("LAB_ENGINE") == "podman" {
		program = "podman"
	}
	p.write("bin/"+program, fmt.Sprintf("#!/bin/sh\nPATH=%q exec %s \"$@\"", os.Getenv("PATH"), program))
	alone := p.with("PATH=" + p.path("bin"))
	p.compose(`
		services:
		  app:
		    build:
		      args: {GIVEN: argument}
		      # Any builder takes these, if only by passing them over.
		      provenance: true
		      cache_to: [type=inline]
		      cache_from: ["type=local,src=absent"]
		      dockerfile_inline: |
		        FROM busybox
		        ARG GIVEN
		        COPY version /
		        ENV GOT=$$GIVEN
		        HEALTHCHECK --interval=1s CMD true
		    command: sleep 1000
		    init: true`)
	// The programs take turns, since Podman's two ways in differ over an image's full name.
	for i, builder := range []*project{p, alone, p} {
		p.write("version", fmt.Sprint(p.name, " ", i, " "))
		builder.run("up", "-d", "--build")
		p.inside("app", "cat /version; echo $GOT").says(fmt.Sprint(i, " argument"))
		equal(t, "the image's check", p.other("docker", "inspect", "-f", "{{.Config.Healthcheck.Test}}", p.name+"-app-1"), "[CMD-SHELL true]")
	}
	p.with("PATH=" + p.path("nothing")).try("build").exits(1).says("building needs the docker program")
}

func TestMountsOfSubpathsAndImages(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p.write("assets/Dockerfile", "FROM scratch\nCOPY page /site/\n")
	p.write("assets/page", p.name+" one")
	p.sleepers(`
		services:
		  assets: {build: assets, image: "${COMPOSE_PROJECT_NAME}-assets", scale: 0}
		  seed: {image: busybox, command: [sh, -c, "mkdir -p /data/part; echo inside >/data/part/row"], volumes: [data:/data]}
		  web:
		    <<: *idle
		    depends_on: {seed: {condition: service_completed_successfully}}
		    volumes:
		      - {type: volume, source: data, target: /part, volume: {subpath: part}}
		      - {type: image, source: "${COMPOSE_PROJECT_NAME}-assets", target: /site, image: {subpath: site}}
		volumes: {data: }`)
	expect := func(version string) {
		t.Helper()
		p.inside("web", "cat /part/row /site/page").exits(0).says("inside", version)
	}
	p.byCompose("up", "-d")
	web := p.other("docker", "inspect", "-f", "{{.Id}}", p.name+"-web-1")
	equal(t, "the plan for what Compose made", p.planned("--no-deps", "web"), "")

	p.write("assets/page", p.name+" two")
	p.run("up", "-d", "--build")
	expect("two")
	equal(t, "web is replaced", p.idsOf("web") != web, true)
	web = p.idsOf("web")
	p.run("up", "-d", "--build")
	equal(t, "web after a cached build", p.idsOf("web"), web)

	p.write("assets/page", p.name+" three")
	p.run("build")
	p.run("plan").says("~ update web", "mounted image "+p.name+"-assets")
	p.run("up", "-d")
	expect("three")
	p.run("rollback")
	expect("two")
	p.run("rollback", "1")
	expect("one")
}

func TestStartIntervalReachesTheEngine(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.sleepers(`
		services:
		  app: {<<: *idle, healthcheck: {test: [CMD, "true"], interval: 1h, start_period: 1h, start_interval: 200ms}}`)
	p.run("up", "-d").omits("start_interval")
	equal(t, "the setting", p.other("docker", "inspect", "-f", "{{.Config.Healthcheck.StartInterval}}", p.name+"-app-1"), "200ms")
	eventually(t, func() error {
		if p.other("docker", "inspect", "-f", "{{.State.Health.Status}}", p.name+"-app-1") != "healthy" {
			return errors.New("the engine has not run the check")
		}
		return nil
	})
}

func TestClusterKeepsItsPodsThroughNewAttestations(t *testing.T) {
	t.Parallel()
	local, _ := newBuildingProject(t)
	p := local.with("TUTTI_TARGET=prod")
	p.versioned("one")
	p.compose(`
		services:
		  base: {build: {context: ., provenance: true}, scale: 0}
		  app:
		    build: {context: ., dockerfile_inline: FROM base, additional_contexts: {base: "service:base"}, provenance: true}
		    command: [sleep, "999"]
		    stop_grace_period: 0s
		x-tutti: {targets: {prod: {type: kubernetes, registry: "$REGISTRY"}}}`)
	p.run("up", "-d")
	p.run("up", "-d", "--build")
	equal(t, "the history after a cached build", p.outcomes(), "1 succeeded")
	p.versioned("two")
	p.run("up", "-d")
	p.awaitInPod("app", "cat /version", p.name+" two")
	p.run("down", "-v", "-t", "0")
}
