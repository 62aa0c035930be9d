package e2e

import (
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
)

// newServerProject returns a project whose commands go to the lab's server, where its state folder has the project's name.
func newServerProject(t *testing.T) *project {
	t.Helper()
	if os.Getenv("LAB_SERVER") == "" {
		lacks(t, "the lab's server")
	}
	p := newDockerProject(t).with("TUTTI_TARGET=prod")
	t.Cleanup(p.leaveServer)
	return p
}

// publicPorts are the server's 80 and 443, to which the authority sends its challenges.
var publicPorts sync.Mutex

// newPublicProject is newServerProject with those ports to itself, and a curl that trusts the lab's authority.
func newPublicProject(t *testing.T) *project {
	t.Helper()
	publicPorts.Lock()
	t.Cleanup(publicPorts.Unlock)
	return newServerProject(t).with("CURL_CA_BUNDLE=" + os.Getenv("LAB_ACME_ROOT"))
}

// labACME is the key of a target that takes its certificates from the lab's authority.
func labACME() string {
	return "acme: {directory: '" + os.Getenv("LAB_ACME") + "', ca: '" + os.Getenv("LAB_ACME_CA") + "'}"
}

// composeForServer writes compose.yaml with the target prod, which also gets some more keys, as in "expose: {…}".
func (p *project) composeForServer(yaml string, keys ...string) {
	p.t.Helper()
	keys = append(keys, "type: ssh", `host: "${HOST_OF_SERVER:-${LAB_SERVER}}"`, "home: "+p.name)
	p.write("compose.yaml", regexp.MustCompile(`(?m)^\t+`).ReplaceAllString(yaml, "")+"\nx-tutti: {targets: {prod: {"+strings.Join(keys, ", ")+"}}}\n")
}

// onServer runs a line of shell as the server's user, which must succeed.
func (p *project) onServer(script string) string {
	p.t.Helper()
	return p.other("ssh", os.Getenv("LAB_SERVER"), script)
}

// leaveServer removes all that the project has put there, and fails the test if tutti has panicked there.
func (p *project) leaveServer() {
	logs := p.onServer(`export TUTTI_HOME=$HOME/` + p.name + `; t=$TUTTI_HOME/bin/tutti
		if [ -x "$t" ]; then
			for s in $("$t" ls -a --json | sed -n 's/^ *"id": "\(.*\)",$/\1/p'); do "$t" -p "$s" down -v --remove-orphans --yes -t 0; done
			"$t" -p ` + p.name + ` down -v --remove-orphans --yes -t 0; "$t" daemon uninstall; "$t" daemon stop
		fi >/dev/null 2>&1
		cat "$TUTTI_HOME"/*.log "$TUTTI_HOME"/gateway/*.log 2>/dev/null
		chmod -R u+w "$TUTTI_HOME" 2>/dev/null; rm -rf "$TUTTI_HOME"; true`)
	if strings.Contains(logs, "panic") || strings.Contains(logs, "fatal error") {
		p.t.Errorf("on the server:\n%s", logs)
	} else if p.t.Failed() && logs != "" {
		p.t.Logf("on the server:\n%s", logs)
	}
	for _, image := range strings.Fields(p.other("docker", "images", "--format", "{{.Repository}}:{{.Tag}}", "--filter", "reference="+p.name+"*")) {
		p.startCommand(p.command("docker", "rmi", image)).wait() // one that stays costs only room
	}
}
