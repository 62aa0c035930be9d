package e2e

import "testing"

func TestFailedDependencyStopsUpAtOnce(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`
			services:
			  db:
			    <<: *base
			    command: [sh, -c, "printf 'no space for tables' >&2; exit 7"]
			    healthcheck: {test: [CMD, "false"]}
			    x-tutti: {process: $HOST}
			  api:
			    <<: *base
			    command: [touch, started]
			    depends_on: {db: {condition: service_healthy}}
			    x-tutti: {process: $HOST}`)
		evidence := []string{"✗ db failed: exited with code 7", "db-1 | no space for tables", "api is waiting for db", "Next: tutti logs db"}
		p.try("up", "-d").exits(1).says(evidence...)
		equal(t, "api's reason", p.service("api").Reason, "waiting for db")
		p.run("logs", "db").says("no space for tables")

		p.run("daemon", "stop")
		equal(t, "db's state under a new daemon", p.service("db").State, "failed")
		p.run("why", "api").says(evidence...)
		equal(t, "the file that api would write", p.exists("started"), false)
	})
}
