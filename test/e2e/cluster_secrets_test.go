package e2e

import (
	"net/http"
	"testing"
)

func TestClusterSecretsAreHiddenOnThePort(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.write("login", "0nly-on-the-cluster\n")
	p.compose(`
	services:
	  cache: {provider: {type: redis}}
	  app:
	    image: busybox
	    command: [sh, -c, 'echo "it has $$(cat /run/secrets/login) and $$WORD."; sleep 600']
	    stop_grace_period: 0s
	    secrets: [login]
	    healthcheck: {test: [CMD, "true"]}
	    x-tutti: {environment: {WORD: "{{cache.password}}"}}
	secrets: {login: {file: login}}
	x-tutti: {targets: {kubernetes: {storage: {class: ` + p.offerVolumes(1) + `}}}}`)
	p.run("up", "-d")
	p.run("logs", "app").says("it has 0nly-on-the-cluster and ")
	p.run("daemon", "stop") // the next one has only what the cluster has
	p.ui().get("/stacks/"+p.name+"/logs.txt?service=app").is(http.StatusOK, "it has (hidden) and (hidden).")
}
