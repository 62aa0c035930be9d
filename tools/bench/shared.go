package main

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/jackc/pgx/v5"

	"tutti/internal/resource"
)

// sharedCase holds a second database on a running server against the first, which has to start that server.
func sharedCase(ctx context.Context, b bench) (benchCase, error) {
	s, err := b.load(ctx, "shared")
	if err != nil {
		return benchCase{}, err
	}
	provider := s.Services["db"].Provider
	if err := needEngine(ctx, resource.SharedServer("", provider)); err != nil {
		return benchCase{}, err
	}
	databases := func(n int) contender {
		return func(ctx context.Context, t *trial) ([]float64, error) {
			// The daemon is running by then, so that the new server is not charged for its start.
			tutti := t.tutti(b.tutti, s.Files[0])
			named := func(name string) tool { return tool{[]string{b.tutti, "-p", name, "-f", s.Files[0]}, tutti.env} }
			remove := func(name string) {
				t.onEnd(func(ctx context.Context) error {
					_, err := tool{[]string{b.tutti, "-p", name}, tutti.env}.output(ctx, "down", "-v", "--yes", "-t", "0")
					return err
				})
			}
			remove(resource.ServerName(filepath.Join(t.dir, "home"), provider))
			took, err := tutti.time(ctx, "ps")
			for i := 0; i < n && err == nil; i++ {
				name := fmt.Sprint(t.name, "-", i)
				remove(name)
				if took, err = named(name).time(ctx, "up", "-d"); err == nil {
					err = logIn(ctx, named(name))
				}
			}
			return []float64{took}, err
		}
	}
	return benchCase{
		rows:     []row{{"a second database on a running Postgres", seconds, underShareOfPeer(0.25, "under a quarter")}},
		peerName: "a new server", tutti: databases(2), peer: databases(1),
	}, nil
}

// logIn makes sure that a database takes its URL at the first try.
func logIn(ctx context.Context, project tool) error {
	printed, err := project.output(ctx, "env", "db", "--json")
	if err != nil {
		return err
	}
	var outputs map[string]string
	if err := json.Unmarshal([]byte(printed), &outputs); err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, outputs["DB_URL"])
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}
