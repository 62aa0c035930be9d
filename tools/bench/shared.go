package main

import (
	"encoding/json"
	"fmt"

	"github.com/jackc/pgx/v5"

	"tutti/internal/resource"
)

// sharedCase holds a second database on a running server against the first, which has to start that server.
func sharedCase(setup *trial) benchCase {
	s := loadStack(setup.ctx, "shared")
	provider := s.Services["db"].Provider
	setup.needEngine(resource.SharedServer("", provider))
	databases := func(n int) contender {
		return func(t *trial) []float64 {
			t.tutti(s.Files[0]).run("ps") // so that the new server is not charged for the daemon's start
			remove := func(name string) { t.onEnd(func() { t.run(*binary, "-p", name, "down", "-v", "--yes", "-t", "0") }) }
			remove(resource.ServerName(t.home(), provider))
			var took float64
			for i := range n {
				name := fmt.Sprint(t.name, "-", i)
				remove(name)
				project := t.tool(*binary, "-p", name, "-f", s.Files[0])
				took = project.time("up", "-d")
				// The database must take its URL at the first try.
				var outputs map[string]string
				check(json.Unmarshal([]byte(project.run("env", "db", "--json")), &outputs))
				check(must(pgx.Connect(t.ctx, outputs["DB_URL"])).Close(t.ctx))
			}
			return []float64{took}
		}
	}
	return benchCase{
		rows:     []row{{"a second database on a running Postgres", seconds, shareOfPeer.under(0.25, "under a quarter")}},
		peerName: "a new server", tutti: databases(2), peer: databases(1),
	}
}
