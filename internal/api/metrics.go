package api

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"time"

	"tutti/internal/core"
	"tutti/internal/parallel"
	"tutti/internal/stack"
)

// family is a metric with its samples, in Prometheus's text format. Its client library would slow every command's start.
type family struct {
	name, kind, help string
	samples          strings.Builder
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// add takes labels as names and values in turn.
func (f *family) add(value float64, labels ...string) {
	var pairs []string
	for i := 0; i+1 < len(labels); i += 2 {
		pairs = append(pairs, labels[i]+`="`+labelEscapes.Replace(strings.ToValidUTF8(labels[i+1], "?"))+`"`)
	}
	set := ""
	if pairs != nil {
		set = "{" + strings.Join(pairs, ",") + "}"
	}
	fmt.Fprintf(&f.samples, "%s%s %s\n", f.name, set, strconv.FormatFloat(value, 'f', -1, 64))
}

type exposition []*family

func (e *exposition) family(name, kind, help string) *family {
	*e = append(*e, &family{name: "tutti_" + name, kind: kind, help: help})
	return (*e)[len(*e)-1]
}

func (e exposition) text() (out []byte) {
	for _, f := range e {
		out = fmt.Appendf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n%s", f.name, f.help, f.kind, f.samples.String())
	}
	return out
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// scrapeTimeout is less than Prometheus's own, so that a target that hangs costs only its own stack's metrics.
const scrapeTimeout = 5 * time.Second

type scraped struct {
	core.Ref
	status core.Status
	stats  core.Stats
	err    error
}

func (c *call) metrics() error {
	ctx, cancel := context.WithTimeout(c.ctx, scrapeTimeout)
	defer cancel()
	refs := c.core.Present(c.caller().Env)
	stacks := make([]scraped, len(refs))
	_ = parallel.Range(len(refs), func(i int) error { // each keeps its own error
		s := &stacks[i]
		s.Ref, refs[i].Watched = refs[i], refs[i].Cluster != nil
		if s.status, s.err = c.core.Status(ctx, refs[i], core.Selection{}, false); s.err == nil {
			s.stats, _ = c.core.Measure(ctx, refs[i], core.Stats{}) // not every target can
		}
		return nil
	})

	var e exposition
	e.family("build_info", "gauge", "The daemon's version.").add(1, "version", c.self.Version)
	e.family("start_time_seconds", "gauge", "When the daemon started.").add(float64(c.self.Since.Unix()))
	e.family("goroutines", "gauge", "The daemon's goroutines.").add(float64(runtime.NumGoroutine()))
	e.family("open_streams", "gauge", "Streams that are open on the dashboard's port.").add(float64(c.streams.Load()))
	count := e.family("operations_total", "counter", "Operations that have ended since the daemon started.")
	took := e.family("operation_seconds_total", "counter", "The time that those operations took.")
	for _, tally := range c.core.Tallies() {
		count.add(float64(tally.Count), "kind", tally.Kind, "outcome", string(tally.Outcome))
		took.add(tally.Took.Seconds(), "kind", tally.Kind, "outcome", string(tally.Outcome))
	}
	e.addStacks(stacks)
	c.reply("text/plain; version=0.0.4; charset=utf-8", e.text())
	return nil
}

func (e *exposition) addStacks(stacks []scraped) {
	var (
		ok       = e.family("stack_ok", "gauge", "1 if every service is ready, running or completed.")
		revision = e.family("stack_revision", "gauge", "The stack's present revision.")
		state    = e.family("service_state", "gauge", "1, with the service's present state as a label.")
		wanted   = e.family("service_replicas", "gauge", "The instances that are wanted.")
		up       = e.family("service_replicas_up", "gauge", "The instances that are ready or running.")
		restarts = e.family("instance_restarts_total", "counter", "How often the instance has been restarted.")
		cpu      = e.family("instance_cpu_seconds_total", "counter", "The processor time of the instance's present run.")
		memory   = e.family("instance_memory_bytes", "gauge", "The memory that the instance uses.")
	)
	for _, s := range stacks {
		if ok.add(oneIf(s.status.OK), "stack", s.ID); s.err != nil {
			continue
		}
		revision.add(float64(s.status.Revision), "stack", s.ID)
		for _, service := range s.status.Services {
			serving := 0.0
			for _, instance := range service.Instances {
				serving += oneIf(instance.State.Up())
				restarts.add(float64(instance.Restarts), "stack", s.ID, "service", service.Name, "name", instance.Name, "id", stack.ShortID(instance.ID))
			}
			state.add(1, "stack", s.ID, "service", service.Name, "state", string(service.State))
			wanted.add(float64(service.Replicas), "stack", s.ID, "service", service.Name)
			up.add(serving, "stack", s.ID, "service", service.Name)
		}
		for _, row := range s.stats.Instances {
			labels := []string{"stack", s.ID, "service", row.Service, "name", row.Name, "id", stack.ShortID(row.ID)}
			cpu.add(row.CPU.Seconds(), labels...)
			memory.add(float64(row.Memory), labels...)
		}
	}
}
