// Package deploy makes a request fit for a server's daemon: it builds and sends what the request needs, and gives it the
// server's paths, images and environment in place of this machine's.
package deploy

import (
	"context"
	"maps"
	"os"
	"os/user"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tutti/internal/cli/images"
	"tutti/internal/core"
	"tutti/internal/host/proc"
	"tutti/internal/server"
	"tutti/internal/server/ship"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Deployer works for one command on one server.
type Deployer struct {
	Link   *server.Link
	Server stack.Server
	// Engine finds this machine's, Env is this machine's, and CacheDir is a private folder on it.
	Engine   func() (*target.Connection, error)
	Env      proc.Env
	CacheDir string
	// Note is told of a wait.
	Note func(string)
	// SetUp is called before the first `up` on a server sends anything.
	SetUp func(context.Context) error
}

// Reporter is told how a piece of work is getting on. builds is set for a builder's output.
type Reporter func(name string, builds bool, outcome stack.Outcome, detail string)

// Preview returns a request as it would be sent, and says what would be built or sent first. It changes nothing.
func (d *Deployer) Preview(ctx context.Context, name string, request core.Request) (core.Request, []stack.Notice, error) {
	c, err := d.pack(ctx, name, request, nil)
	if err != nil {
		return request, nil, err
	}
	defer c.sender.Close()
	built, err := d.Link.Built(ctx, c.keys())
	if err != nil {
		return request, nil, err
	}
	missing, err := c.sender.Missing(ctx, c.payload)
	if err != nil {
		return request, nil, d.Link.Explain(err)
	}
	var notices []stack.Notice
	for _, b := range c.builds {
		if b.name = built[b.key]; b.runs && (b.name == "" || b.forced) {
			notices = append(notices, stack.Notice{Message: "the image " + b.spec.Image + " is built here first, and the layers that the server lacks are sent"})
		}
	}
	for _, image := range missing.Images {
		notices = append(notices, stack.Notice{Message: "the image " + image.Source + " was made on this machine, and is sent from here as " + image.Name})
	}
	for _, seed := range missing.Seeds {
		if _, err := os.Stat(seed.Local); err == nil {
			notices = append(notices, stack.Notice{Message: seed.Local + " is copied to " + seed.Path + " on the server, which keeps it like a volume"})
		}
	}
	return c.request(ctx, false), notices, nil
}

// Begin takes the stack's turn on the server, and sends what the request needs. The caller submits the request that it
// returns, and ends the turn by its ID.
func (d *Deployer) Begin(ctx context.Context, name string, request core.Request, report Reporter) (_ core.Request, err error) {
	request.ID = core.NewID()
	c, err := d.pack(ctx, name, request, report)
	if err != nil {
		return request, err
	}
	defer c.sender.Close()
	turn := server.Turn{Operation: request.ID, Stack: name, Who: Who(), Builds: c.keys()}
	turn.Exclusive = slices.Contains([]core.Kind{core.Up, core.Rollback, core.Scale}, request.Kind)
	for _, s := range request.Stacks() {
		if s.Cargo != nil {
			turn.Projects = append(turn.Projects, d.Server.Project(s.Project))
		}
	}
	var (
		admission server.Admission
		missing   ship.Payload
		asking    errgroup.Group
	)
	asking.Go(func() (err error) {
		if admission, err = d.Link.Begin(ctx, turn); err == nil && admission.Ahead != "" {
			d.Note("waiting for " + admission.Ahead + " to end; Ctrl-C gives up, and leaves it running")
			turn.Wait = true
			admission, err = d.Link.Begin(ctx, turn)
		}
		if err == nil {
			err = checkOwners(name, request, admission.Owners)
		}
		if err == nil && !admission.SetUp && request.Kind == core.Up {
			err = d.SetUp(ctx)
		}
		return err
	})
	asking.Go(func() (err error) {
		missing, err = c.sender.Missing(ctx, c.payload)
		return err
	})
	if err = asking.Wait(); err == nil {
		err = c.send(ctx, missing, admission.Built)
	}
	if err != nil {
		return request, d.Link.Explain(err)
	}
	return c.request(ctx, true), nil
}

// checkOwners does not wait for the daemon to refuse, since by then this project's files would be in the other's mounts.
func checkOwners(name string, request core.Request, owners map[string]*stack.Checkout) error {
	for _, needed := range slices.Sorted(maps.Keys(request.Needs)) {
		if err := request.Needs[needed].Checkout.CheckOwner(needed, owners[needed], "take that stack over with `up --yes` in its own folder"); err != nil {
			return err
		}
	}
	if request.Yes {
		return nil
	}
	return request.Checkout.CheckOwner(name, owners[name], stack.TakeOver)
}

// Sending is how `build` or `push` wants its images made.
type Sending struct {
	Options images.BuildOptions
	// Rebuild builds even those that the server has from the same sources.
	Rebuild bool
}

// SendImages does what `up` does for the images that some services build.
func (d *Deployer) SendImages(ctx context.Context, s *stack.Stack, how Sending, report Reporter) ([]images.Result, error) {
	c := d.newCargo(core.Request{Build: how.Rebuild}, report)
	defer c.sender.Close()
	c.options = how.Options
	if err := c.addBuilds(s, nil); err != nil {
		return nil, err
	}
	built, err := d.Link.Built(ctx, c.keys())
	if err == nil {
		err = c.buildAndSend(ctx, built)
	}
	results := []images.Result{}
	for _, b := range c.builds {
		results = append(results, images.Result{Service: b.spec.Name, Image: b.spec.Image, Result: "on the server as " + b.name})
	}
	return results, d.Link.Explain(err)
}

// Who names the user to others who use the same account on the server.
func Who() string {
	host, _ := os.Hostname() // the user's name will do
	name := os.Getenv("USER")
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	return strings.Trim(name+"@"+host, "@")
}

// request returns the request with the server's paths and images. Nothing of this machine's environment goes with it
// but, for a real run, the credentials of the registries that it names.
func (c *cargo) request(ctx context.Context, withCredentials bool) core.Request {
	q := c.original
	q.Env, q.Needs = c.Link.Env, maps.Clone(q.Needs)
	if q.FileGuessed { // one folder stands for every checkout there, so nothing tells whether this is the stack's file
		q.File, q.Declared, q.FileGuessed = nil, nil, false
	} else if q.File != nil {
		q.File = new(c.Server.Project(*q.File))
	}
	if stack.Value(q.Stack).App == nil { // an app is built on the server, from its own answers
		q.FileEnv, q.BuildEnv, q.Build, q.Pull = nil, nil, false, ""
	}
	if q.Stack != nil {
		q.Stack = c.Stack(q.Stack)
	}
	for name, need := range q.Needs {
		if need.Stack = c.Stack(need.Stack); need.Stack.App == nil {
			need.FileEnv = nil
		}
		q.Needs[name] = need
	}
	switch {
	case q.Dir == "":
	case q.Stack != nil:
		q.Dir = q.Stack.Dir
	default:
		q.Dir = c.Server.Folder(c.name)
	}
	if withCredentials {
		q.Env = q.Env.With(c.credentials(ctx)...)
	}
	return q
}
