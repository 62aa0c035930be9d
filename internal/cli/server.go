package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tutti/internal/api"
	"tutti/internal/cli/deploy"
	"tutti/internal/core"
	"tutti/internal/host/home"
	"tutti/internal/server"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// remote is a command's server.
type remote struct {
	deploy.Deployer
	// ending counts the turns that are being given up.
	ending sync.WaitGroup
}

// reachServer makes the daemon and the engine of the caller's server the command's own, if their target is one.
func (a *app) reachServer(ctx context.Context) error {
	settings, unknown := a.caller.FindServer(ctx)
	if a.unknownTarget = unknown; settings == nil {
		return nil
	} else if a.globals.kubeContext != "" {
		return intent.ErrKubeContext
	}
	link, err := server.Connect(ctx, server.Options{
		Target: *settings, Own: server.OwnBuild(version()), Env: os.Environ(), ReadOnly: a.readOnly || a.globals.dryRun,
		Note: a.noteOnce, Remark: func(line string) { a.console.say(text.Escape(line) + "\n") },
	})
	if err != nil {
		return err
	}
	paths := stack.Server{Home: link.Home, UserHome: link.Env.Get("HOME")}
	a.server = &remote{Deployer: deploy.Deployer{
		Link: link, Server: paths, Engine: a.caller.Connection, Env: os.Environ(), CacheDir: a.caller.Home.ShipCache(), Note: a.noteOnce, SetUp: a.setUpServer,
	}}
	a.client = api.NewRemoteClient(api.Remote{
		Name: settings.Destination, Engine: link.URL(), Dial: link.DialDaemon, Start: link.StartDaemon, Env: link.Env, Stamp: link.Stamp,
	})
	a.caller.Daemon, a.caller.Connection = serverDaemon{a.client, a.server}, link.Connection
	a.caller.Server = &intent.Server{Server: paths, Target: *settings}
	a.console.server = settings.Name
	for _, line := range link.Warnings {
		a.console.warn(text.Escape("on " + settings.Destination + ", " + line))
	}
	for _, unseen := range link.Unseen {
		a.console.warn(text.Escape(describeUnseen(unseen)))
	}
	return nil
}

func describeUnseen(op server.Unseen) string {
	subject := fmt.Sprintf("the `%s` of %s by %s, %s ago, was cut off from its command and", op.Kind, op.Stack, op.Who, age(time.Since(op.Began)))
	switch {
	case !op.Over():
		return subject + " is still running on the server; `tutti ps` shows how far it is"
	case op.Outcome == stack.OutcomeSucceeded && op.Revision > 0:
		return fmt.Sprintf("%s has succeeded, as revision %d", subject, op.Revision)
	case op.Outcome == stack.OutcomeSucceeded:
		return subject + " has succeeded"
	case op.Outcome == stack.OutcomeFailed:
		return subject + " has failed: " + text.OneLine(op.Error)
	}
	return fmt.Sprintf("%s was %s: %s", subject, op.Outcome, text.OneLine(op.Error))
}

// aim makes the commands in a diagnosis go to the server too.
func (a *app) aim(diagnosis *stack.Diagnosis) {
	for i, cause := range stack.Value(diagnosis).Causes {
		diagnosis.Causes[i].Next = a.console.aimed(cause.Next)
	}
}

// lostServer is nil unless the command has a server, and the link to it has ended.
func (a *app) lostServer() error {
	if a.server == nil {
		return nil
	}
	return a.server.Link.Err()
}

// leaveServer closes the link, and says of a command's error which machine it is about.
func (a *app) leaveServer(err error) error {
	if a.server == nil {
		return err
	}
	a.server.ending.Wait()
	link := a.server.Link
	defer link.Close()
	if _, said := errors.AsType[exitCode](err); said {
		return err
	} else if unreachable, ok := errors.AsType[*stack.UnreachableError](link.Explain(err)); ok {
		return fmt.Errorf("on %s: %w", link.Target.Destination, unreachable)
	}
	return link.Explain(err)
}

// serverDaemon plans a request as the server would get it.
type serverDaemon struct {
	*api.Client
	server *remote
}

func (d serverDaemon) Plan(ctx context.Context, ref core.Ref, request core.Request, showValues bool) (core.PlanResult, error) {
	request, notices, err := d.server.Preview(ctx, ref.Name, request)
	if err != nil {
		return core.PlanResult{}, err
	}
	result, err := d.Client.Plan(ctx, ref, request, showValues)
	result.Notices = append(notices, result.Notices...)
	return result, err
}

// sendAhead returns the request to submit, once all that it needs is on the server.
func (a *app) sendAhead(ctx context.Context, wanted *intent.Wanted) (request core.Request, err error) {
	if a.server == nil {
		return wanted.Request, nil
	} else if wanted.Request.Kind == core.Restart {
		a.noteOnce("its files stay those of its revision; `tutti up` sends your edits")
	}
	err = a.showWork(func(report deploy.Reporter) error {
		request, err = a.server.Begin(ctx, wanted.Ref.Name, wanted.Request, report)
		return err
	})
	if err != nil {
		a.endTurn(request.ID)
	}
	return request, err
}

// showWork shows the builds and transfers that work reports.
func (a *app) showWork(work func(deploy.Reporter) error) error {
	var mu sync.Mutex
	tasks := map[string]*stack.Task{}
	shown := a.startProgress(nil)
	err := work(func(name string, builds bool, outcome stack.Outcome, detail string) {
		mu.Lock()
		defer mu.Unlock()
		if tasks[name] == nil {
			tasks[name] = &stack.Task{ID: len(tasks) + 1, Name: name, Builds: builds}
		}
		tasks[name].Note(outcome, detail, time.Now())
		shown.update([]stack.Task{*tasks[name]}, false)
	})
	shown.finish()
	if failed, ok := errors.AsType[*deploy.BuildError](err); ok {
		return a.reportImages(failed.Results, false)
	}
	return err
}

// endTurn tells the server that an operation's end has been seen. The command goes on meanwhile.
func (a *app) endTurn(operation string) {
	if a.server != nil && operation != "" {
		a.server.ending.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), withdrawTimeout)
			defer cancel()
			_ = a.server.Link.End(ctx, operation) // or the next command tells of it once more
		})
	}
}

// connectIfToServer is connect for a command that otherwise leaves this machine's state folder alone.
func (a *app) connectIfToServer(ctx context.Context) error {
	if a.globals.target == "" {
		return nil
	}
	dir, err := home.Locate()
	if a.caller.Home = dir; err != nil {
		return nil // the user then has no file of targets, and the command says what else that means
	}
	settings, unknown := a.caller.FindServer(ctx)
	if a.unknownTarget = unknown; settings == nil {
		return nil
	}
	return a.connect(ctx)
}

// checkMachine keeps a command about a machine from taking this one for a server that it cannot find. TUTTI_TARGET may
// be set for a project in another folder, so that only warns.
func (a *app) checkMachine() error {
	if a.unknownTarget != nil && os.Getenv(targetVariable) == a.globals.target {
		a.console.warn("this is about this machine, since " + a.unknownTarget.Error())
		return nil
	}
	return a.unknownTarget
}

// orOnServer has the server's own tutti run a command that is about a machine, where the target is a server.
func (a *app) orOnServer(command *cobra.Command) *cobra.Command {
	here := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		err := a.run(func(ctx context.Context, _ []string) error {
			if err := a.connectIfToServer(ctx); err != nil {
				return err
			} else if a.server == nil {
				return a.checkMachine()
			}
			var words []string
			for c := command; c.HasParent(); c = c.Parent() {
				words = append([]string{c.Name()}, words...)
			}
			command.Flags().Visit(func(flag *pflag.Flag) {
				if !flag.Hidden { // as the global ones are
					words = append(words, "--"+flag.Name+"="+flag.Value.String())
				}
			})
			out, err := a.server.Link.Run(ctx, words...)
			fmt.Print(out.Stdout)
			fmt.Fprint(os.Stderr, out.Stderr)
			if err == nil && out.Code != 0 {
				return exitCode(out.Code)
			}
			return err
		})(command, args)
		if err != nil || a.server != nil {
			return err
		}
		return here(command, args)
	}
	return command
}
