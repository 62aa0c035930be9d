package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// benchCase is one piece of work, done by each of its contenders. peer may be nil.
type benchCase struct {
	rows               []row
	peerName           string
	tutti, peer, floor contender
	// mostRounds, if set, bounds the rounds of a case that is slow and whose figures vary little.
	mostRounds int
	// end, if set, runs after the last round.
	end func(context.Context) error
}

var cases = map[string]func(context.Context, bench) (benchCase, error){
	"shop": shopCase, "wide": wideCase, "procs-chain": chainCase, "gateway": gatewayCase, "shared": sharedCase, "cluster": clusterCase,
	"gitops": gitopsCase, "start": startCase, "processes": processesCase, "planning": planningCase, "idle": idleCase, "flood": floodCase,
}

// load reads a stack for its floor, which is thus never out of step with the file.
func (b bench) load(ctx context.Context, name string) (*stack.Stack, error) {
	options := composefile.Options{Files: []string{filepath.Join(b.stacks, name, "compose.yaml")}, Environ: os.Environ()}
	loaded, err := composefile.Load(ctx, options, composefile.Selection{})
	if err != nil {
		return nil, err
	}
	s, _, err := loaded.Stack()
	return s, err
}

// againstCompose has tutti and Compose run the same script. up brings the stack up and returns when it is ready.
func (b bench) againstCompose(ctx context.Context, s *stack.Stack, rows []row, script func(ctx context.Context, t *trial, project tool, up []string) ([]float64, error)) (benchCase, error) {
	compose, name, err := needContainers(ctx, s)
	return benchCase{
		rows: rows, peerName: name, floor: containerFloor(s),
		tutti: func(ctx context.Context, t *trial) ([]float64, error) {
			return script(ctx, t, t.tutti(b.tutti, s.Files[0]), []string{"up", "-d"})
		},
		peer: func(ctx context.Context, t *trial) ([]float64, error) {
			return script(ctx, t, t.project(compose, s.Files[0]), []string{"up", "-d", "--wait"})
		},
	}, err
}

func shopCase(ctx context.Context, b bench) (benchCase, error) {
	s, err := b.load(ctx, "shop")
	if err != nil {
		return benchCase{}, err
	}
	rows := []row{
		{"`up -d`, from nothing to all ready", seconds, both(timesAsFast(6, "6× as fast"), timesFloor(1.1))},
		{"`up -d --wait`, which also sees it hold", seconds, timesAsFast(2, "twice as fast")},
	}
	bringUp := func(ctx context.Context, project tool, up ...string) ([]float64, error) {
		took, err := project.time(ctx, up...)
		return []float64{took}, cmp.Or(err, answers(ctx, "http://127.0.0.1:"+s.Services["front"].Compose.Ports[0].Published))
	}
	withTutti := func(up ...string) contender {
		return func(ctx context.Context, t *trial) ([]float64, error) {
			return bringUp(ctx, t.tutti(b.tutti, s.Files[0]), up...)
		}
	}
	compose, name, err := needContainers(ctx, s)
	return benchCase{
		rows: rows, peerName: name, floor: containerFloor(s),
		tutti: eachFromNothing(withTutti("up", "-d"), withTutti("up", "-d", "--wait")),
		// Compose has one command that waits, so its time stands in both rows.
		peer: func(ctx context.Context, t *trial) ([]float64, error) {
			took, err := bringUp(ctx, t.project(compose, s.Files[0]), "up", "-d", "--wait")
			return slices.Repeat(took, len(rows)), err
		},
	}, err
}

func wideCase(ctx context.Context, b bench) (benchCase, error) {
	s, err := b.load(ctx, "wide")
	if err != nil {
		return benchCase{}, err
	}
	rows := []row{
		{"from nothing to all running", seconds, timesFloor(1.2)},
		{"`up -d` with nothing to do", seconds, timesAsFast(1, "no slower")},
		{"`ps`", seconds, timesAsFast(2, "half the time")},
		{"`down`", seconds, timesAsFast(1, "no slower")},
	}
	return b.againstCompose(ctx, s, rows, func(ctx context.Context, t *trial, project tool, up []string) ([]float64, error) {
		var figures []float64
		for _, args := range [][]string{up, {"up", "-d"}, {"ps"}, {"down"}} {
			took, err := project.time(ctx, args...)
			if err != nil {
				return nil, err
			}
			want := len(s.Services)
			if args[0] == "down" {
				want = 0
			}
			ids, err := dockerProgram.output(ctx, "ps", "-q", "--filter", "label=com.docker.compose.project="+t.name)
			if got := len(strings.Fields(ids)); err != nil || got != want {
				return nil, cmp.Or(err, fmt.Errorf("after %v, %d containers run, not %d", args, got, want))
			}
			figures = append(figures, took)
		}
		return figures, nil
	})
}

func chainCase(ctx context.Context, b bench) (benchCase, error) {
	s, err := b.load(ctx, "procs-chain")
	if err != nil {
		return benchCase{}, err
	}
	return benchCase{
		rows:  []row{{"from nothing to the last one answering", seconds, nearFloor(0.15)}},
		floor: processFloor(s),
		tutti: func(ctx context.Context, t *trial) ([]float64, error) {
			took, err := t.tutti(b.tutti, s.Files[0]).time(ctx, "up", "-d")
			for _, service := range s.Services {
				err = cmp.Or(err, answers(ctx, readyURL(service)))
			}
			return []float64{took}, err
		},
	}, needPrograms("busybox")
}
