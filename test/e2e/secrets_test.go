package e2e

import (
	"os"
	"testing"
)

func TestAServiceCanReadItsSecrets(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t).with("TOKEN=variable", "WORD=first")
	p.write("private", "file")
	must(t, os.Chmod(p.path("private"), 0o600))
	p.sleepers(`
		services:
		  prepare: {command: "printf $WORD > made", x-tutti: {process: true}}
		  app:
		    <<: *idle
		    network_mode: none
		    user: "4321"
		    depends_on: {prepare: {condition: service_completed_successfully}}
		    secrets: [{source: a, mode: 0400}, b, {source: c, uid: "4321", gid: "7", mode: 0440}]
		secrets: {a: {environment: TOKEN}, b: {file: private}, c: {file: made}}`)
	p.run("up", "-d")
	p.run("exec", "app", "sh", "-c", "cd /run/secrets; cat a b c; stat -c :%u:%g:%a c").says("variablefilefirst:4321:7:440")
	before := p.instance("app").ID
	p.run("up", "-d")
	equal(t, "the container, after the job wrote the same", p.instance("app").ID, before)
	p.with("WORD=second").run("up", "-d")
	p.run("exec", "app", "cat", "/run/secrets/c").says("second")
}
