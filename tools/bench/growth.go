package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"tutti/internal/core"
	"tutti/internal/stack"
)

// linear is the target for ten times the work.
var linear = timesPeer.atMost(12, "at most 12×")

func costRows(work string) []row {
	return []row{{work, seconds, linear}, {"its processor time", seconds, linear}, {"its memory", mebibytes, linear}}
}

// tenfold holds some work against a tenth of it.
func tenfold(size int, rows []row, run func(*trial, int) []float64) benchCase {
	needProcFiles()
	return benchCase{
		rows: rows, peerName: fmt.Sprint(size / 10), mostRounds: 3,
		tutti: func(t *trial) []float64 { return run(t, size) },
		peer:  func(t *trial) []float64 { return run(t, size/10) },
	}
}

func processesCase(*trial) benchCase {
	return tenfold(1000, append(costRows("1,000 host processes: `up -d`"), row{"`down`", seconds, linear}), func(t *trial, n int) []float64 {
		var services strings.Builder
		for i := range n {
			fmt.Fprintf(&services, "  s%d: {command: [sleep, '9999'], x-tutti: {process: true}}\n", i)
		}
		project := t.tutti(t.write("compose.yaml", "services:\n"+services.String()))
		figures, _ := t.cost(project, "up", "-d")
		expectRunning(project, n)
		figures = append(figures, project.time("down"))
		expectRunning(project, 0)
		return figures
	})
}

func expectRunning(project tool, want int) {
	var status core.Status
	check(json.Unmarshal([]byte(project.run("ps", "--json")), &status))
	got := 0
	for _, service := range status.Services {
		if service.State == stack.Running {
			got++
		}
	}
	expect(got == want, "%d services run, not %d", got, want)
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

func planningCase(*trial) benchCase {
	return tenfold(5000, costRows("5,000 services: `plan`"), func(t *trial, n int) []float64 {
		figures, printed := t.cost(t.tutti(t.write("compose.yaml", layeredStack(n))), "plan", "--json")
		var plan core.PlanResult
		check(json.Unmarshal([]byte(printed), &plan))
		expect(len(plan.Steps) == n, "the plan has %d steps, not %d", len(plan.Steps), n)
		return figures
	})
}
