package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"tutti/internal/core"
	"tutti/internal/stack"
)

// linear is the target for ten times the work.
var linear = timesPeer(12)

func costRows(work string) []row {
	return []row{{work, seconds, linear}, {"its processor time", seconds, linear}, {"its memory", mebibytes, linear}}
}

// tenfold holds some work against a tenth of it.
func tenfold(size int, rows []row, run func(context.Context, *trial, int) ([]float64, error)) (benchCase, error) {
	return benchCase{
		rows: rows, peerName: fmt.Sprint(size / 10), mostRounds: 3,
		tutti: func(ctx context.Context, t *trial) ([]float64, error) { return run(ctx, t, size) },
		peer:  func(ctx context.Context, t *trial) ([]float64, error) { return run(ctx, t, size/10) },
	}, needProcFiles()
}

func processesCase(_ context.Context, b bench) (benchCase, error) {
	return tenfold(1000, append(costRows("1,000 host processes: `up -d`"), row{"`down`", seconds, linear}), func(ctx context.Context, t *trial, n int) ([]float64, error) {
		var services strings.Builder
		for i := range n {
			fmt.Fprintf(&services, "  s%d: {command: [sleep, '9999'], x-tutti: {process: true}}\n", i)
		}
		file, err := t.writeStack("services:\n" + services.String())
		if err != nil {
			return nil, err
		}
		project := t.tutti(b.tutti, file)
		up, err := t.cost(ctx, project, "up", "-d")
		if err := cmp.Or(err, checkRunning(ctx, project, n)); err != nil {
			return nil, err
		}
		down, err := project.time(ctx, "down")
		return []float64{up.seconds, up.cpu, up.peak, down}, cmp.Or(err, checkRunning(ctx, project, 0))
	})
}

func checkRunning(ctx context.Context, project tool, want int) error {
	printed, _, err := project.streams(ctx, "ps", "--json")
	var status core.Status
	if err := cmp.Or(err, json.Unmarshal([]byte(printed), &status)); err != nil {
		return err
	}
	got := 0
	for _, service := range status.Services {
		if service.State == stack.Running {
			got++
		}
	}
	if got != want {
		return fmt.Errorf("%d services run, not %d", got, want)
	}
	return nil
}

// layeredStack has services in layers of ten, each of which depends on two of the layer before.
func layeredStack(n int) string {
	const width = 10
	var file strings.Builder
	file.WriteString("services:\n")
	for i := range n {
		fmt.Fprintf(&file, "  s%d:\n    command: ./serve --shard %[1]d\n    environment: {SHARD: '%[1]d', MODE: '${MODE:-test}'}\n    x-tutti: {process: true}\n", i)
		if above := i/width*width - width; above >= 0 {
			fmt.Fprintf(&file, "    depends_on: [s%d, s%d]\n", above+i%width, above+(i+1)%width)
		}
	}
	return file.String()
}

func planningCase(_ context.Context, b bench) (benchCase, error) {
	return tenfold(5000, costRows("5,000 services: `plan`"), func(ctx context.Context, t *trial, n int) ([]float64, error) {
		file, err := t.writeStack(layeredStack(n))
		if err != nil {
			return nil, err
		}
		planning, err := t.cost(ctx, t.tutti(b.tutti, file), "plan", "--json")
		var plan core.PlanResult
		if err = cmp.Or(err, json.Unmarshal([]byte(planning.output), &plan)); err == nil && len(plan.Steps) != n {
			err = fmt.Errorf("the plan has %d steps, not %d", len(plan.Steps), n)
		}
		return []float64{planning.seconds, planning.cpu, planning.peak}, err
	})
}
