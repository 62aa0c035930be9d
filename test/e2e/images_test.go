package e2e

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// imageID returns "" for an image that the engine lacks.
func (p *project) imageID(name string) string {
	p.t.Helper()
	return p.other("docker", "images", "-q", "--no-trunc", name)
}

// forgetImages removes, when the test ends, the project's containers and the images labelled with its name.
func (p *project) forgetImages() {
	p.t.Cleanup(func() {
		p.try("-p", p.name, "down", "-v", "-t", "0")
		for id := range strings.FieldsSeq(p.other("docker", "images", "-q", "--filter", "label=com.docker.compose.project="+p.name)) {
			p.startCommand(p.command("docker", "rmi", "-f", id)).wait() // one listed twice is gone by now
		}
	})
}

// markedImage builds a small image whose containers have MARK in their environment.
func (p *project) markedImage(name, mark string) string {
	p.t.Helper()
	command := p.command("docker", "build", "-q", "-t", name, "-")
	command.Stdin = strings.NewReader("FROM busybox\nLABEL com.docker.compose.project=" + p.name + "\nENV MARK=" + mark)
	p.startCommand(command).wait().exits(0)
	return p.imageID(name)
}

// onPath puts a script ahead of all programs.
func (p *project) onPath(name, script string) *project {
	p.write("bin/"+name, "#!/bin/sh\n"+script)
	return p.with("PATH=" + p.path("bin") + string(os.PathListSeparator) + os.Getenv("PATH"))
}

// aroundBuilder runs a script before and after each call of the docker program, and of its buildx plugin.
func (p *project) aroundBuilder(before, after string) *project {
	p.t.Helper()
	docker, err := exec.LookPath("docker")
	must(p.t, err)
	around := func(program string) string {
		return fmt.Sprintf("%s\n%q \"$@\"; code=$?\n%s\nexit $code", before, program, after)
	}
	p.write("docker/config.json", "{}")
	if plugin := p.other("docker", "info", "-f", `{{range .ClientInfo.Plugins}}{{if eq .Name "buildx"}}{{.Path}}{{end}}{{end}}`); plugin != "" {
		p.write("docker/cli-plugins/docker-buildx", "#!/bin/sh\n"+around(plugin))
	}
	return p.onPath("docker", around(docker)).with("DOCKER_CONFIG="+p.path("docker"), "DOCKER_HOST=unix://"+needEngineSocket(p.t))
}

// needEngineSocket returns the socket of an engine that shares this machine's loopback.
func needEngineSocket(t *testing.T) string {
	t.Helper()
	needDocker(t)
	out, err := exec.Command("docker", "context", "inspect", "-f", "{{.Endpoints.docker.Host}}").Output()
	must(t, err)
	socket, isSocket := strings.CutPrefix(strings.TrimSpace(string(out)), "unix://")
	if !isSocket || runtime.GOOS != "linux" || !slices.Contains([]string{"/run", "/var/run", "/run/podman"}, filepath.Dir(socket)) {
		lacks(t, "a Docker engine that runs on this machine itself")
	}
	return socket
}

// memoryRegistry is an image registry on loopback. It keeps nothing beyond its test.
type memoryRegistry struct {
	address, password string

	mu      sync.Mutex
	stored  map[string][]byte
	kinds   map[string]string
	lookups int
}

// newMemoryRegistry starts a registry. With a password, it admits only the user `me`.
func newMemoryRegistry(t *testing.T, password string) *memoryRegistry {
	t.Helper()
	needEngineSocket(t)
	r := &memoryRegistry{password: password, stored: map[string][]byte{}, kinds: map[string]string{}}
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.address = server.Listener.Addr().String()
	return r
}

func (r *memoryRegistry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	refuse := func(status int, code string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"errors": [{"code": %q, "message": %q}]}`, code, strings.ToLower(code))
	}
	w.Header().Set("Docker-Distribution-Api-Version", "registry/2.0")
	if user, password, _ := request.BasicAuth(); r.password != "" && (user != "me" || password != r.password) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		refuse(http.StatusUnauthorized, "UNAUTHORIZED")
		return
	}
	body, _ := io.ReadAll(request.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	path := request.URL.Path
	digestOf := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	keep := func(data []byte, names ...string) {
		for _, name := range append(names, digestOf(data)) {
			r.stored[name], r.kinds[name] = data, request.Header.Get("Content-Type")
		}
		w.Header().Set("Docker-Content-Digest", digestOf(data))
		w.WriteHeader(http.StatusCreated)
	}
	switch {
	case path == "/v2/":
	case request.Method == http.MethodPost, request.Method == http.MethodPatch:
		if request.Method == http.MethodPost {
			path += strconv.Itoa(len(r.stored))
		}
		r.stored[path] = append(r.stored[path], body...)
		w.Header().Set("Location", path)
		w.Header().Set("Range", fmt.Sprintf("0-%d", max(0, len(r.stored[path])-1)))
		w.WriteHeader(http.StatusAccepted)
	case request.Method == http.MethodPut && strings.Contains(path, "/uploads/"):
		keep(append(r.stored[path], body...))
	case request.Method == http.MethodPut:
		keep(body, path)
	default:
		if strings.Contains(path, "/manifests/") {
			r.lookups++
		}
		if name := filepath.Base(path); strings.HasPrefix(name, "sha256:") {
			path = name
		}
		data, ok := r.stored[path]
		if !ok {
			refuse(http.StatusNotFound, "MANIFEST_UNKNOWN")
			return
		}
		w.Header().Set("Content-Type", r.kinds[path])
		w.Header().Set("Content-Length", strconv.Itoa(len(data)))
		w.Header().Set("Docker-Content-Digest", digestOf(data))
		_, _ = w.Write(data)
	}
}

// wasAsked reports whether anyone looked an image up since the last call.
func (r *memoryRegistry) wasAsked() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	asked := r.lookups > 0
	r.lookups = 0
	return asked
}

// login is a config.json as `docker login` leaves it without a helper.
func (r *memoryRegistry) login(password string) string {
	return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, r.address, base64.StdEncoding.EncodeToString([]byte("me:"+password)))
}

func TestBuildKeepsArgumentsOffTheCommandLine(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p = p.aroundBuilder(fmt.Sprintf(`echo "$@" >>%q`, p.path("calls")), "").with("FROM_SHELL=shell-secret")
	p.write("app/Other", "FROM busybox AS wanted\nARG IN_FILE\nARG FROM_SHELL\nARG ON_FLAG=unset\nRUN echo $IN_FILE $FROM_SHELL $ON_FLAG >/args\nFROM busybox\nRUN false\n")
	p.compose(`
		services:
		  app:
		    build:
		      context: app
		      dockerfile: Other
		      target: wanted
		      args: {IN_FILE: file-secret, FROM_SHELL: null}
		      labels: {own: label}
		      tags: ["${COMPOSE_PROJECT_NAME}-also:2"]
		  inline:
		    build: {context: app, dockerfile_inline: "FROM busybox\nCOPY Other /copied"}`)
	p.run("build", "--build-arg", "ON_FLAG=flag-secret")
	p.run("run", "--rm", "app", "cat", "/args").says("file-secret shell-secret flag-secret")
	p.run("run", "--rm", "inline", "cat", "/copied").says("AS wanted")
	if calls := p.read("calls"); !strings.Contains(calls, "IN_FILE") || strings.Contains(calls, "-secret") {
		t.Fatalf("want only the names of arguments on the command line:\n%s", calls)
	}
	equal(t, "the label, under the further tag", p.other("docker", "image", "inspect", "-f", "{{.Config.Labels.own}}", p.name+"-also:2"), "label")
}

func TestFailedBuildShowsItsOutput(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  app: {build: {dockerfile_inline: "FROM busybox\nRUN echo no compiler | tr a-z A-Z; ` + strings.Repeat(`true; \\\n`, 12) + ` exit 3 # $COMPOSE_PROJECT_NAME"}}
		  other: {image: busybox}`)
	p.try("build").exits(1).says("the build of "+p.name+"-app failed", "NO COMPILER")
	p.try("up", "-d").exits(1).says("the build of "+p.name+"-app failed", "tutti build app")
	p.run("why", "app").says("NO COMPILER")
	equal(t, "containers after a failed build", p.other("docker", "ps", "-aq", "--filter", "label=com.docker.compose.project="+p.name), "")
	// The classic builder keeps the container of a failed step, unless it is told not to.
	for line := range strings.Lines(p.other("docker", "ps", "-a", "--no-trunc", "--format", "{{.ID}} {{.Command}}")) {
		if id, command, _ := strings.Cut(line, " "); strings.Contains(command, p.name) {
			p.other("docker", "rm", id)
			t.Errorf("the build left a container: %s", line)
		}
	}
}

func TestUpBuildUpdatesOnlyOnChange(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p.write("app/Dockerfile", "FROM busybox\nCOPY version /\n")
	p.write("app/version", p.name+" one")
	p.compose(`
		services:
		  app: {build: app, command: sleep 1000, init: true, pull_policy: "${POLICY:-missing}"}`)
	p.run("up", "-d")
	first := p.instance("app").ID
	p.run("up", "-d", "--build")
	equal(t, "the container after a build of the same files", p.instance("app").ID, first)

	p.write("app/version", p.name+" two")
	p.run("up", "-d")
	equal(t, "the container without --build", p.instance("app").ID, first)
	p.run("up", "-d", "--build")
	p.run("exec", "app", "cat", "/version").says("two")

	p.write("app/version", p.name+" three")
	p.with("POLICY=build").run("up", "-d")
	p.run("exec", "app", "cat", "/version").says("three")
}

func TestPullPolicies(t *testing.T) {
	t.Parallel()
	registry, p := newMemoryRegistry(t, ""), newDockerProject(t)
	p.forgetImages()
	image := registry.address + "/app:1"
	p.compose(`
		services:
		  app: {image: "` + image + `", pull_policy: "${POLICY:-missing}", network_mode: none}`)
	published := p.markedImage(image, "published")
	p.other("docker", "push", image)
	up := func(policy string, pulls bool, want string, flags ...string) {
		t.Helper()
		registry.wasAsked()
		p.with("POLICY=" + policy).run(append([]string{"up", "--no-start"}, flags...)...)
		equal(t, fmt.Sprint("a pull under ", policy, flags), registry.wasAsked(), pulls)
		equal(t, fmt.Sprint("the image under ", policy, flags), p.other("docker", "inspect", "-f", "{{.Image}}", p.name+"-app-1"), want)
	}

	p.other("docker", "rmi", image)
	p.with("POLICY=never").try("up", "--no-start").exits(1).says("no such image", "pull_policy")
	up("missing", true, published)

	local := p.markedImage(image, "local")
	for _, policy := range []string{"missing", "if_not_present", "never", "daily", "weekly", "every_1h"} {
		up(policy, false, local)
	}
	up("always", false, local, "--pull", "never")
	up("always", true, published)
	for _, pull := range [][]string{{"every_0s"}, {"never", "--pull", "always"}} {
		p.other("docker", "tag", local, image)
		up(pull[0], true, published, pull[1:]...)
	}
}

func TestHookImagesArePulledToo(t *testing.T) {
	t.Parallel()
	registry, p := newMemoryRegistry(t, ""), newDockerProject(t)
	p.forgetImages()
	image := registry.address + "/hook:1"
	published := p.markedImage(image, "from-the-hook")
	p.other("docker", "push", image)
	p.sleepers(`
		services:
		  app:
		    build: {dockerfile_inline: FROM busybox}
		    command: sleep 1000
		    init: true
		    volumes: [/shared]
		    pre_start: [{image: "` + image + `", command: [sh, -c, "echo $$MARK >/shared/mark"]}]`)
	for _, command := range [][]string{{"pull"}, {"up", "-d"}} {
		p.other("docker", "rmi", image)
		p.run(command...)
		equal(t, "the hook's image after "+command[0], p.imageID(image), published)
	}
	p.inside("app", "cat /shared/mark").says("from-the-hook")
}

func TestMissingImageFailsAtOnce(t *testing.T) {
	t.Parallel()
	registry, p := newMemoryRegistry(t, ""), newDockerProject(t)
	p.forgetImages()
	p.compose(`
		services:
		  app: {image: "` + registry.address + `/absent"}
		  built:
		    image: "` + registry.address + `/unpublished"
		    build: {dockerfile_inline: FROM busybox}`)
	p.try("up", "-d", "app").exits(1).says("cannot pull the image "+registry.address+"/absent", "check the image's name")
	p.try("pull").exits(1).says("cannot pull the image "+registry.address+"/absent", "has to be built")
	p.run("pull", "--ignore-pull-failures")
	p.try("up", "--no-start", "--no-build", "built").exits(1).says("unpublished")
	p.run("up", "--no-start", "built")
}

func TestPushAndPullUseTheUsersCredentials(t *testing.T) {
	t.Parallel()
	const password = "open-sesame"
	for name, config := range map[string]func(*memoryRegistry) string{
		"auths":       func(r *memoryRegistry) string { return r.login(password) },
		"credHelpers": func(r *memoryRegistry) string { return fmt.Sprintf(`{"credHelpers": {%q: "own"}}`, r.address) },
		"credsStore":  func(*memoryRegistry) string { return `{"credsStore": "own"}` },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			registry, p := newMemoryRegistry(t, password), newDockerProject(t)
			p.forgetImages()
			image := registry.address + "/private:1"
			p = p.with("DOCKER_CONFIG="+p.path("docker"), "DOCKER_HOST=unix://"+needEngineSocket(t))
			p.compose(`
				services:
				  app:
				    image: "` + image + `"
				    network_mode: none
				    build: {dockerfile_inline: FROM busybox}`)
			p.run("build")
			built := p.imageID(image)
			p.write("docker/config.json", registry.login("wrong"))
			p.try("push").exits(1).says("cannot push the image", "docker login")
			// The daemon starts before the helper is on the path, and must use the path of the later command.
			p.run("up", "--no-start")
			p.run("down")

			answer, err := json.Marshal(map[string]string{"Username": "me", "Secret": password})
			must(t, err)
			user := p.onPath("docker-credential-own", fmt.Sprintf(`[ "$1 $(cat)" = "get %s" ] && echo '%s'`, registry.address, answer))
			p.write("docker/config.json", config(registry))
			user.run("push").omits(password)
			p.compose(`
				services:
				  app: {image: "` + image + `", network_mode: none}`)
			for _, command := range [][]string{{"pull"}, {"up", "--no-start"}} {
				p.other("docker", "rmi", image)
				user.run(command...).omits(password)
				equal(t, "the image after "+command[0], p.imageID(image), built)
			}
			user.run("config", "--resolve-image-digests").says(image + "@sha256:")

			p.write("docker/config.json", "{}")
			p.try("pull").exits(1).says("cannot pull the image", "docker login")
			p.write("docker/config.json", `{"credsStore": "absent"}`)
			p.try("pull").exits(1).says("credential helper absent")
		})
	}
}

func TestDownRemovesImagesOnRequest(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.forgetImages()
	p.markedImage(p.name+"-given", "given")
	p.compose(`
		services:
		  built: {build: {dockerfile_inline: FROM busybox}, network_mode: none}
		  given: {image: "${COMPOSE_PROJECT_NAME}-given", network_mode: none}
		  supplied: {provider: {type: own}}
		x-tutti: {providers: {own: {image: "${COMPOSE_PROJECT_NAME}-given"}}}`)
	for _, c := range []struct {
		flags        []string
		built, given bool
	}{{nil, true, true}, {[]string{"--rmi", "local"}, false, true}, {[]string{"--rmi", "all"}, false, false}} {
		p.run("up", "--no-start")
		planned := p.run(append([]string{"down", "--dry-run"}, c.flags...)...).stdout
		equal(t, fmt.Sprint("the built image in the plan of down ", c.flags), strings.Contains(planned, "remove image "+p.name+"-built"), !c.built)
		equal(t, fmt.Sprint("the named image in it ", c.flags), strings.Contains(planned, "remove image "+p.name+"-given"), !c.given)
		p.run(append([]string{"down"}, c.flags...)...)
		equal(t, fmt.Sprint("the built image after down ", c.flags), p.imageID(p.name+"-built") != "", c.built)
		equal(t, fmt.Sprint("the named image after down ", c.flags), p.imageID(p.name+"-given") != "", c.given)
	}

	p.compose("services: {unused: {build: {dockerfile_inline: FROM busybox}}}")
	p.run("build")
	p.run("down", "--rmi", "local")
	equal(t, "the image of a service that never ran", p.imageID(p.name+"-unused"), "")
}

func TestCheckingABuildLeavesItsImage(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`services: {app: {build: {dockerfile_inline: "FROM busybox\nENV A=1"}}}`)
	id := func() string { return p.other("docker", "image", "inspect", "-f", "{{.Id}}", p.name+"-app") }
	p.run("build")
	t.Cleanup(func() { p.other("docker", "rmi", p.name+"-app") })
	before := id()
	p.run("build", "--check")
	equal(t, "the image", id(), before)
}
