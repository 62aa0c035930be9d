package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestEngineRunsTheShop(t *testing.T) {
	t.Parallel()
	p, port := newDockerProject(t), freePort(t)
	shop, err := os.ReadFile("../../bench/shop/compose.yaml")
	must(t, err)
	p.write("compose.yaml", strings.Replace(string(shop), "18080", fmt.Sprint(port), 1))
	sql := func(statement string) string {
		t.Helper()
		return strings.TrimSpace(p.run("exec", "-T", "db", "psql", "postgres://postgres:shop@db/shop", "-Atc", statement).stdout)
	}
	serves := func(when string) {
		t.Helper()
		mustAnswer(t, fmt.Sprint("http://127.0.0.1:", port))
		equal(t, "the orders "+when, sql("select id from orders"), "7")
	}
	p.run("up", "-d")
	sql("insert into orders values (7)")
	serves("at first")

	db := p.idsOf("db")
	p.write("compose.override.yaml", "services: {db: {environment: {RELEASE: two}}, front: {environment: {RELEASE: two}}}")
	p.run("up", "-d")
	equal(t, "db was replaced", p.idsOf("db") != db, true)
	equal(t, "the release", p.variable("front", "RELEASE"), "two")
	serves("after the update")

	p.run("rollback")
	equal(t, "the release after the rollback", p.variable("db", "RELEASE")+p.variable("front", "RELEASE"), "")
	serves("after the rollback")

	// Compose is kept from waiting for health, which Podman without systemd never reports to it.
	p.run("down", "-t", "2")
	p.byCompose("create")
	servers := []string{p.name + "-db-1", p.name + "-cache-1", p.name + "-api-1", p.name + "-front-1"}
	p.other("docker", append([]string{"start"}, servers...)...)
	runs := func() string {
		return p.other("docker", append([]string{"inspect", "-f", "{{.Id}} {{.State.StartedAt}}"}, servers...)...)
	}
	before := runs()
	p.run("up", "-d")
	equal(t, "the servers after adoption", runs(), before)
	serves("after adoption")
}
