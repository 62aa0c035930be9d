package api

import (
	"bytes"
	"fmt"
	"time"

	"tutti/internal/api/live"
	"tutti/internal/core"
	"tutti/internal/secret"
	"tutti/internal/stack"
)

type periodParams struct {
	Since time.Time `query:"since" doc:"Nothing from before this time."`
	Until time.Time `query:"until" doc:"Nothing from after this time, at which the stream ends."`
}

type logParams struct {
	selectionParams
	periodParams
	Tail       *int   `query:"tail" doc:"Only the last lines of each instance."`
	Follow     bool   `query:"follow" doc:"Go on with new lines."`
	UntilQuiet bool   `query:"until_quiet" doc:"End a follow once nothing runs."`
	Operation  string `query:"operation" doc:"Give the instances that this operation made from their first line."`
}

type instanceEventParams struct {
	selectionParams
	periodParams
	After int64 `query:"after" doc:"Only events with a higher sequence number."`
}

type trafficParams struct {
	Service string `query:"service" required:"true" doc:"The service whose endpoints were called."`
	ID      string `query:"id" doc:"Only this exchange."`
	After   string `query:"after" doc:"The cursor of the last batch that was seen."`
	Tail    *int   `query:"tail" doc:"Only the last exchanges so far."`
	Follow  bool   `query:"follow" doc:"Go on with new exchanges."`
	Headers bool   `query:"headers" doc:"Include headers."`
	Bodies  bool   `query:"bodies" doc:"Include bodies."`
}

func notNegative(n *int) *int {
	if n == nil {
		return nil
	}
	return new(max(0, *n))
}

func streamRoutes() []route {
	return []route{
		raw(about{pattern: "GET /events", id: "followEvents", summary: "Every stack as it is, and then each change", media: mediaEvents, lasts: true}, (*call).events),
		stream(about{pattern: "GET /stacks/{stack}/watch", id: "watchStack", summary: "A stack's status, now and after each change"},
			func(c *call, _ none, send func(core.Status) error) error { return c.core.Watch(c.ctx, c.ref, send) }),
		stream(about{pattern: "GET /stacks/{stack}/logs", id: "readLogs", summary: "Batches of log lines, merged by time"}, (*call).logs),
		raw(about{pattern: "GET /stacks/{stack}/logs.txt", id: "downloadLogs", summary: "The same lines as plain text", media: mediaText, lasts: true}, (*call).logsAsText),
		raw(about{pattern: "GET /stacks/{stack}/logs.packed", side: onSocket, lasts: true}, (*call).packedLogs),
		stream(about{pattern: "GET /stacks/{stack}/events", id: "followInstanceEvents", summary: "What has happened to instances, as `tutti events` has it"},
			func(c *call, p instanceEventParams, send func(stack.Event) error) error {
				return c.core.Events(c.ctx, c.ref, p.selection(), core.EventRange{After: p.After, Since: p.Since, Until: p.Until}, send)
			}),
		stream(about{pattern: "GET /stacks/{stack}/traffic", id: "readTraffic", summary: "A service's recent HTTP exchanges", masked: true},
			func(c *call, p trafficParams, send func(core.Traffic) error) error {
				p.Tail = notNegative(p.Tail)
				return c.core.Traffic(c.ctx, c.ref, stack.TrafficQuery(p), send)
			}),
		stream(about{pattern: "GET /stacks/{stack}/stats", id: "measureStack", summary: "What each instance uses, once a second"},
			func(c *call, p selectionParams, send func(core.Stats) error) error {
				return c.core.Stats(c.ctx, c.ref, p.selection(), send)
			}),
		stream(about{pattern: "GET /stacks/{stack}/usage", id: "followUsage", summary: "CPU and memory over the last minutes, and then each new sample", side: onPort},
			func(c *call, _ none, send func(live.Usage) error) error { return c.usage.Follow(c.ctx, c.ref.ID, send) }),
	}
}

func (p logParams) query() core.LogQuery {
	lines := stack.LogRange{Since: p.Since, Until: p.Until, Tail: notNegative(p.Tail), Follow: p.Follow}
	return core.LogQuery{Selection: p.selection(), LogRange: lines, Operation: p.Operation, UntilQuiet: p.UntilQuiet}
}

func (c *call) logs(p logParams, send func([]stack.LogLine) error) error {
	type source struct {
		instance     string
		stderr, note bool
	}
	streams := map[source]secret.Stream{}
	return c.core.Logs(c.ctx, c.ref, p.query(), func(lines []stack.LogLine) error {
		if c.public {
			hider := c.hider()
			for i, line := range lines {
				from := source{line.Instance, line.Stderr, line.Note}
				stream := streams[from]
				lines[i].Data = []byte(stream.Hide(hider, string(line.Data)))
				streams[from] = stream
			}
		}
		return send(lines)
	})
}

const mediaText = "text/plain; charset=utf-8"

func (c *call) logsAsText(p logParams) error {
	out := c.streamWriter(mediaText)
	err := c.logs(p, func(lines []stack.LogLine) error {
		var batch []byte
		for _, line := range lines {
			batch = fmt.Appendf(batch, "%s %s | %s\n", line.Time.UTC().Format("2006-01-02T15:04:05.000Z"), line.Instance, bytes.TrimSuffix(line.Data, []byte("\n")))
		}
		return out.Send(batch)
	})
	if out.MustTell(err) {
		return out.Send(fmt.Appendf(nil, "the rest cannot be read: %v\n", c.problem(err)))
	}
	return err
}
