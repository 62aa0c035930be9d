package e2e

import (
	"net/http"
	"testing"
)

func TestInstallsThatCrossOnThePortShareOnePassword(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("apps/greeter/compose.yaml", hostApp(""))
	p.write("apps/greeter/run.sh", hostScript("first"))
	p.run("catalog", "add", "team", "apps")
	at, installed := p.ui(), p.installed(p.name)
	replies := make(chan reply, 2)
	for range cap(replies) {
		go func() {
			var r reply
			defer func() { replies <- r }() // a request that fails ends this goroutine
			r = at.post("/installs", `{"app": "greeter", "name": "`+p.name+`", "answers": {"GREETING": "hi"}, "yes": true}`)
		}()
	}
	first, second := <-replies, <-replies
	if t.Failed() {
		return
	}
	if outcomes := []string{at.outcome(first.is(http.StatusOK)), at.outcome(second.is(http.StatusOK))}; outcomes[0] != "succeeded" && outcomes[1] != "succeeded" {
		t.Fatalf("the installs ended as %q", outcomes)
	}
	equal(t, "the password", installed.served("ADMIN_PASSWORD"), p.answers(p.name)["ADMIN_PASSWORD"])
}
