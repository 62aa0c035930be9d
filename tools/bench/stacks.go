package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// loadStack reads a stack for its floor, which is thus never out of step with the file.
func loadStack(ctx context.Context, name string) *stack.Stack {
	options := composefile.Options{Files: []string{filepath.Join(*stacks, name, "compose.yaml")}, Environ: os.Environ()}
	s, _, err := must(composefile.Load(ctx, options, composefile.Selection{})).Stack()
	return must(s, err)
}

func shopCase(setup *trial) benchCase {
	s := loadStack(setup.ctx, "shop")
	setup.needEngine(s)
	compose, name := setup.needCompose()
	up := func(project tool, flags ...string) []float64 {
		took := project.time(append([]string{"up", "-d"}, flags...)...)
		expectAnswer(project.trial.ctx, "http://127.0.0.1:"+s.Services["front"].Compose.Ports[0].Published)
		return []float64{took}
	}
	fromNothing := func(flags ...string) contender {
		return func(t *trial) []float64 { return up(t.tutti(s.Files[0]), flags...) }
	}
	return benchCase{
		rows: []row{
			{"`up -d`, from nothing to all ready", seconds, both(timesAsFast.atLeast(6, "6× as fast"), timesFloor.atMost(1.1, "within 1.1× the floor"))},
			{"`up -d --wait`, which also sees it hold", seconds, timesAsFast.atLeast(2, "twice as fast")},
		},
		peerName: name, floor: containerFloor(s),
		tutti: func(t *trial) []float64 {
			return append(must(fromNothing().run(t.ctx)), must(fromNothing("--wait").run(t.ctx))...)
		},
		// Compose has one command that waits, so its time stands in both rows.
		peer: func(t *trial) []float64 { return slices.Repeat(up(t.project(s.Files[0], compose...), "--wait"), 2) },
	}
}

func wideCase(setup *trial) benchCase {
	s := loadStack(setup.ctx, "wide")
	setup.needEngine(s)
	compose, name := setup.needCompose()
	script := func(t *trial, project tool, up ...string) []float64 {
		step := func(want int, args ...string) float64 {
			took := project.time(args...)
			got := len(strings.Fields(t.run("docker", "ps", "-q", "--filter", "label=com.docker.compose.project="+t.name)))
			expect(got == want, "after %v, %d containers run, not %d", args, got, want)
			return took
		}
		all := len(s.Services)
		return []float64{step(all, up...), step(all, "up", "-d"), step(all, "ps"), step(0, "down")}
	}
	return benchCase{
		rows: []row{
			{"from nothing to all running", seconds, timesFloor.atMost(1.2, "within 1.2× the floor")},
			{"`up -d` with nothing to do", seconds, halfTheTime},
			{"`ps`", seconds, halfTheTime},
			{"`down`", seconds, noSlower},
		},
		peerName: name, floor: containerFloor(s),
		tutti: func(t *trial) []float64 { return script(t, t.tutti(s.Files[0]), "up", "-d") },
		peer:  func(t *trial) []float64 { return script(t, t.project(s.Files[0], compose...), "up", "-d", "--wait") },
	}
}

func chainCase(setup *trial) benchCase {
	needPrograms("busybox")
	s := loadStack(setup.ctx, "procs-chain")
	return benchCase{
		rows:  []row{{"from nothing to the last one answering", seconds, overFloor.atMost(0.15, "within 0.15 s of the floor")}},
		floor: processFloor(s),
		tutti: func(t *trial) []float64 {
			took := t.tutti(s.Files[0]).time("up", "-d")
			for _, service := range s.Services {
				expectAnswer(t.ctx, readyURL(service))
			}
			return []float64{took}
		},
	}
}

// idleCase leaves procs-chain alone for two periods of its checks.
func idleCase(setup *trial) benchCase {
	const settling, window = 2 * time.Second, 10 * time.Second
	needPrograms("busybox")
	needProcFiles()
	s, small := loadStack(setup.ctx, "procs-chain"), itself.atMost(50*mebibyte, "50 MiB")
	return benchCase{
		rows: []row{
			{"all of tutti's processes with `procs-chain` up: memory (PSS)", mebibytes, small},
			{"its anonymous part", mebibytes, small},
			{"their share of a core", percentage, itself.under(0.002, "under 0.2%")},
		},
		mostRounds: 3,
		tutti: func(t *trial) []float64 {
			t.tutti(s.Files[0]).run("up", "-d")
			check(background.Sleep(t.ctx, settling))
			before := t.footprint()
			check(background.Sleep(t.ctx, window))
			after := t.footprint()
			return []float64{max(before.memory, after.memory), max(before.anonymous, after.anonymous), (after.cpu - before.cpu) / window.Seconds()}
		},
	}
}
