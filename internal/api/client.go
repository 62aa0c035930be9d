package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"tutti/internal/core"
	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Client talks to the daemon of one state folder. It starts one when none runs, and carries on with the next
// when one is lost.
type Client struct {
	daemon *background.Client
	home   home.Dir
	// remote is set in place of home for the daemon of a server.
	remote *Remote
	// checkFormat keeps this binary from a newer release's daemon too, which it might otherwise replace.
	checkFormat func() error
	// Warn, if set, is given what the daemon has had to do unasked.
	Warn func(string)
}

// NewClient returns a client. It connects on first use. env is the caller's, which a cluster's credentials may need.
func NewClient(dir home.Dir, env proc.Env) *Client {
	c := &Client{daemon: background.NewClient(process(dir)), home: dir}
	c.checkFormat = sync.OnceValue(c.daemon.Check)
	c.daemon.Header.Set(headerEnv, encodeEnv(env))
	c.daemon.Header.Set(headerBuild, strconv.FormatInt(buildTime(), 10))
	return c
}

// Warm starts the daemon, so that it does so while the caller is still loading the file.
func (c *Client) Warm(ctx context.Context) {
	if c.remote != nil {
		return
	}
	go proc.OwnAttrs()
	_ = c.daemon.Start(ctx) // the first real call reports the same error
}

func (c *Client) retry(ctx context.Context, call func() error) error {
	if err := c.checkFormat(); err != nil {
		return err
	}
	return c.home.Explain(fromProblem(c.daemon.Retry(ctx, call)))
}

func ask[Out any](ctx context.Context, c *Client, method, path string, in any) (out Out, err error) {
	err = c.retry(ctx, func() error { return c.daemon.Call(ctx, method, prefix+path, in, &out) })
	c.ShowPendingWarnings()
	return out, err
}

// ShowPendingWarnings gives Warn what is waiting for it. Calls that are not streams do so by themselves.
func (c *Client) ShowPendingWarnings() {
	if c.Warn != nil && c.remote == nil {
		for _, line := range c.home.TakePendingWarnings() {
			c.Warn(line)
		}
	}
}

// receive passes on a stream's results. path is called again for each daemon, so that the next can go on from the last.
func receive[Out any](ctx context.Context, c *Client, path func() string, each func(Out) error) error {
	return c.retry(ctx, func() error { return background.Stream(ctx, c.daemon, prefix+path(), each) })
}

// stackPath takes the route's own structs of parameters.
func stackPath(ref core.Ref, rest string, params ...any) string {
	given := commandRef{Engine: ref.Connection, Cluster: ref.Cluster, HostOnly: ref.HostOnly, Watched: ref.Watched, Defined: ref.Defined}
	return "/stacks/" + url.PathEscape(ref.Name) + rest + "?" + encodeParams(append(params, given)...)
}

// Daemon describes the daemon without starting or replacing one.
func (c *Client) Daemon(ctx context.Context) (Daemon, error) {
	return c.askDaemon(ctx, http.MethodGet, "/daemon")
}

func (c *Client) askDaemon(ctx context.Context, method, path string) (Daemon, error) {
	daemon := Daemon{Home: string(c.home)}
	err := background.NewClient(process(c.home)).Call(ctx, method, prefix+path, nil, &daemon)
	if background.Gone(err) {
		err = nil
	}
	return daemon, err
}

// StopDaemon returns, with a description of the daemon that ran, once that has ended.
func (c *Client) StopDaemon(ctx context.Context) (Daemon, error) {
	daemon, err := c.askDaemon(ctx, http.MethodPost, "/daemon/stop")
	stopped, _ := proc.Find(daemon.PID) // one that is gone already is not alive either
	for err == nil && daemon.Running && stopped.Alive() {
		err = background.Sleep(ctx, 5*time.Millisecond)
	}
	return daemon, err
}

// Wake has the daemon watch every stack that is up, and says how that went for each.
func (c *Client) Wake(ctx context.Context) ([]core.Woken, error) {
	return ask[[]core.Woken](ctx, c, http.MethodPost, "/daemon/wake", nil)
}

// List sums up the stacks that are not down, and the other projects on an engine if one is given.
func (c *Client) List(ctx context.Context, connection *target.Connection) ([]core.Summary, error) {
	stacks, err := ask[[]core.Summary](ctx, c, http.MethodGet, "/stacks?"+encodeParams(commandRef{Engine: connection}), nil)
	for i := range stacks {
		c.remote.locate(&stacks[i].Target, &stacks[i].Engine)
	}
	return stacks, err
}

// Places says where a stack is known to be.
func (c *Client) Places(ctx context.Context, name string) (target.Places, error) {
	return ask[target.Places](ctx, c, http.MethodGet, stackPath(core.Ref{Name: name}, "/places"), nil)
}

// Installation says what is installed under a stack's name, with its secrets.
func (c *Client) Installation(ctx context.Context, ref core.Ref) (appfiles.Installation, error) {
	return ask[appfiles.Installation](ctx, c, http.MethodGet, stackPath(ref, "/installation", unmaskParams{ShowValues: true}), nil)
}

// Imported returns the definition of a stack that was imported.
func (c *Client) Imported(ctx context.Context, ref core.Ref) (*stack.Stack, error) {
	return ask[*stack.Stack](ctx, c, http.MethodGet, stackPath(ref, "/imported"), nil)
}

// Stats passes on a measurement each second, until each returns an error.
func (c *Client) Stats(ctx context.Context, ref core.Ref, selection core.Selection, each func(core.Stats) error) error {
	return receive(ctx, c, func() string { return stackPath(ref, "/stats", selectionParams(selection)) }, each)
}

// Status returns a stack as `ps` shows it. An empty selection means all services. details adds what only Compose's own
// format has, such as commands and labels.
func (c *Client) Status(ctx context.Context, ref core.Ref, selection core.Selection, details bool) (core.Status, error) {
	status, err := ask[core.Status](ctx, c, http.MethodGet, stackPath(ref, "", selectionParams(selection), unmaskParams{Details: details}), nil)
	c.remote.locateStatus(&status)
	return status, err
}

// Why returns the root causes of what is not ready.
func (c *Client) Why(ctx context.Context, ref core.Ref, selection core.Selection) (core.Explanation, error) {
	return ask[core.Explanation](ctx, c, http.MethodGet, stackPath(ref, "/why", selectionParams(selection)), nil)
}

// Processes returns what runs in the selected instances.
func (c *Client) Processes(ctx context.Context, ref core.Ref, selection core.Selection) ([]core.InstanceProcesses, error) {
	return ask[[]core.InstanceProcesses](ctx, c, http.MethodGet, stackPath(ref, "/processes", selectionParams(selection)), nil)
}

// Images returns those of the selected instances.
func (c *Client) Images(ctx context.Context, ref core.Ref, selection core.Selection) ([]core.InstanceImage, error) {
	return ask[[]core.InstanceImage](ctx, c, http.MethodGet, stackPath(ref, "/images", selectionParams(selection)), nil)
}

// Volumes returns the stack's, or those that the selected services mount.
func (c *Client) Volumes(ctx context.Context, ref core.Ref, selection core.Selection) ([]target.Volume, error) {
	return ask[[]target.Volume](ctx, c, http.MethodGet, stackPath(ref, "/volumes", selectionParams(selection)), nil)
}

// Wait passes on one exit for each of some services' instances, although the next daemon would tell of it again.
func (c *Client) Wait(ctx context.Context, ref core.Ref, services []string, each func(core.Exit) error) error {
	told := map[string]bool{}
	return receive(ctx, c, func() string { return stackPath(ref, "/exits", exitParams{services}) }, func(exit core.Exit) error {
		if told[exit.ID] {
			return nil
		}
		told[exit.ID] = true
		return each(exit)
	})
}

// Plan returns what a request would do.
func (c *Client) Plan(ctx context.Context, ref core.Ref, request core.Request, showValues bool) (core.PlanResult, error) {
	return ask[core.PlanResult](ctx, c, http.MethodPost, stackPath(ref, "/plan", unmaskParams{ShowValues: showValues}), request)
}

// Reserve returns the addresses that a service's endpoints have or will have.
func (c *Client) Reserve(ctx context.Context, ref core.Ref, service *stack.Service) (map[string]stack.Address, error) {
	return ask[map[string]stack.Address](ctx, c, http.MethodPost, stackPath(ref, "/addresses"), service)
}

// Environment returns a service's variables.
func (c *Client) Environment(ctx context.Context, ref core.Ref, query core.EnvironmentQuery) (core.Environment, error) {
	return ask[core.Environment](ctx, c, http.MethodPost, stackPath(ref, "/environment"), query)
}

// History returns a stack's revisions, oldest first.
func (c *Client) History(ctx context.Context, ref core.Ref) ([]stack.Revision, error) {
	return ask[[]stack.Revision](ctx, c, http.MethodGet, stackPath(ref, "/revisions"), nil)
}

// Difference compares two revisions.
func (c *Client) Difference(ctx context.Context, ref core.Ref, from, to int, showValues bool) ([]plan.Step, error) {
	return ask[[]plan.Step](ctx, c, http.MethodGet, stackPath(ref, "/difference", differenceParams{from, to}, unmaskParams{ShowValues: showValues}), nil)
}

// Ticket is a request that the daemon has accepted.
type Ticket struct {
	client  *Client
	ref     core.Ref
	request core.Request
}

// Submit asks for an operation, and returns once its intent is stored.
func (c *Client) Submit(ctx context.Context, ref core.Ref, request core.Request) (*Ticket, string, error) {
	if request.ID = cmp.Or(request.ID, core.NewID()); ref.Cluster == nil && c.remote == nil {
		request.Env = request.Env.WithAttrs(proc.OwnAttrs())
		c.startHelpers(ctx, ref, request)
	}
	ticket := &Ticket{client: c, ref: ref, request: request}
	accepted, err := ask[submitted](ctx, c, http.MethodPost, ticket.path(), request)
	return ticket, accepted.Operation, err
}

func (t *Ticket) path() string { return stackPath(t.ref, "/operations") }

// Follow reports each change to the operation until it ends. If the daemon is lost, the request goes to its
// successor, which finishes the work; fresh is then set on the first report, which starts the tree anew.
func (t *Ticket) Follow(ctx context.Context, id string, each func(report stack.Operation, fresh bool)) error {
	c, lost := t.client, false
	return c.retry(ctx, func() error {
		accepted := submitted{Operation: id}
		if lost {
			if err := c.daemon.Call(ctx, http.MethodPost, prefix+t.path(), t.request, &accepted); err != nil {
				return err
			}
		}
		lost = true
		fresh, outcome := true, stack.OutcomeInterrupted
		err := background.Stream(ctx, c.daemon, prefix+"/operations/"+accepted.Operation+"?follow=true", func(report stack.Operation) error {
			if outcome = report.Outcome; outcome != stack.OutcomeInterrupted {
				each(report, fresh)
				fresh = false
			}
			return nil
		})
		if err == nil && (outcome == stack.OutcomeInterrupted || !outcome.Final()) {
			return background.ErrLost
		}
		return err
	})
}

// Cancel withdraws the request, and reports whether that ends the operation.
func (t *Ticket) Cancel(ctx context.Context) (bool, error) {
	answer, err := ask[cancellation](ctx, t.client, http.MethodPost, "/operations/"+t.request.ID+"/cancel", nil)
	return answer.Cancelled, err
}

// Watch reports a stack's status now and after each change, until each returns an error.
func (c *Client) Watch(ctx context.Context, ref core.Ref, each func(core.Status) error) error {
	return receive(ctx, c, func() string { return stackPath(ref, "/watch") }, each)
}

// Logs passes on the selected lines in batches.
func (c *Client) Logs(ctx context.Context, ref core.Ref, logs core.LogQuery, each func([]stack.LogLine) error) error {
	return c.readLogs(ctx, ref, logs, each)
}

// Events passes on a stack's events.
func (c *Client) Events(ctx context.Context, ref core.Ref, selection core.Selection, span core.EventRange, each func(stack.Event) error) error {
	p := instanceEventParams{selectionParams(selection), periodParams{span.Since, span.Until}, span.After}
	return receive(ctx, c, func() string { return stackPath(ref, "/events", p) }, func(event stack.Event) error {
		p.After = event.Sequence
		return each(event)
	})
}

// Traffic passes on a service's HTTP exchanges in parts. Each daemon begins with one that has none.
func (c *Client) Traffic(ctx context.Context, ref core.Ref, traffic stack.TrafficQuery, each func(core.Traffic) error) error {
	return receive(ctx, c, func() string { return stackPath(ref, "/traffic", trafficParams(traffic)) }, func(part core.Traffic) error {
		traffic.Resume(part.TrafficBatch)
		ref.Defined = []string{traffic.Service} // the stack may be down by the time of the next daemon
		return each(part)
	})
}

// OpenDashboard makes the daemon listen on a port, unless it does so as asked.
func (c *Client) OpenDashboard(ctx context.Context, request DashboardRequest) (Dashboard, error) {
	request.Env = request.Env.WithAttrs(proc.OwnAttrs())
	return ask[Dashboard](ctx, c, http.MethodPost, "/dashboard", request)
}

// CloseDashboard closes the port and forgets the token. It reports whether there was one.
func (c *Client) CloseDashboard(ctx context.Context) (bool, error) {
	closed, err := ask[closure](ctx, c, http.MethodPost, "/dashboard/stop", nil)
	return closed.Stopped, err
}
