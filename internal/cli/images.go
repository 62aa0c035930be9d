package cli

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/spf13/cobra"

	"tutti/internal/cli/deploy"
	"tutti/internal/cli/images"
	"tutti/internal/daemon"
	"tutti/internal/host/proc"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
)

// imageFlags are those that `build`, `pull` and `push` share.
type imageFlags struct {
	quiet, withDependencies bool
	// lenient turns failures into warnings.
	lenient bool
	// parallel and noParallel are the command's own flags of those names, which came before the global one.
	parallel, noParallel bool
	// send, which choose may set, is the work where the target is a server.
	send *deploy.Sending
}

// openEngine connects to Docker for work on images, which touches no stack and so needs no daemon. A server's engine builds nothing.
func (a *app) openEngine(ctx context.Context, project string, builds bool) (*images.Engine, error) {
	if a.globals.target != "" { // the user's own file of targets may define it
		if err := a.connect(ctx); err != nil {
			return nil, err
		}
	}
	connection, err := a.caller.Engine(ctx)
	if builds && a.server != nil {
		connection, err = a.server.Engine()
	}
	if err != nil {
		return nil, err
	}
	return daemon.OpenEngine(ctx, *connection, project)
}

// imageCommand makes a command that does one kind of work on the images of some services. choose may change the project's stack.
func (a *app) imageCommand(command *cobra.Command, f *imageFlags, choose func(*intent.Project, stack.Target) (images.Work, error)) *cobra.Command {
	command.ValidArgsFunction = a.completeServices
	command.RunE = a.run(func(ctx context.Context, services []string) error {
		if err := a.connectIfToServer(ctx); err != nil {
			return err
		}
		p, settings, err := a.caller.Images(ctx, composefile.Selection{Services: services, NoDeps: !f.withDependencies})
		if err != nil {
			return err
		}
		work, err := choose(p, settings)
		if err != nil {
			return err
		}
		if work.Limit, err = a.caller.Limit(p.Variable); err != nil {
			return err
		} else if f.noParallel || !f.parallel {
			work.Limit = 1
		}
		if a.server != nil && f.send != nil {
			return a.sendImages(ctx, p.Stack, f.send)
		}
		return a.workOnImages(ctx, p.Stack, work, *f)
	})
	f.parallel = true
	command.Flags().BoolVarP(&f.quiet, "quiet", "q", false, "do not show progress")
	return a.withJSON(command)
}

func (a *app) workOnImages(ctx context.Context, wanted *stack.Stack, work images.Work, f imageFlags) error {
	selected, err := work.Select(wanted)
	if err != nil {
		return err
	}
	if len(selected) == 0 {
		a.console.sayf("There is no such image among the selected services.")
		return a.reportImages([]images.Result{}, f.lenient)
	}
	engine, err := a.openEngine(ctx, wanted.Name, work.Builds)
	if err != nil {
		return err
	}
	defer engine.Close()
	shown, tasks := a.startProgress(func(stack.Task) bool { return f.quiet }), make([]stack.Task, len(selected))
	for i, service := range selected {
		tasks[i] = stack.Task{ID: i + 1, Name: service.Name, Builds: work.Builds, Outcome: stack.OutcomePending}
	}
	shown.printsBuilds = !a.json
	shown.update(tasks, true)
	var mu sync.Mutex
	results := work.Run(ctx, engine, selected, func(i int, outcome stack.Outcome, detail string) {
		mu.Lock()
		defer mu.Unlock()
		tasks[i].Note(outcome, detail, time.Now())
		shown.update(tasks[i:i+1], false)
	})
	shown.finish()
	return cmp.Or(context.Cause(ctx), a.reportImages(results, f.lenient))
}

// sendImages builds images for the server, and sends them there for its next `up`.
func (a *app) sendImages(ctx context.Context, wanted *stack.Stack, how *deploy.Sending) error {
	results := []images.Result{}
	err := a.showWork(func(report deploy.Reporter) (err error) {
		results, err = a.server.SendImages(ctx, wanted, *how, report)
		return err
	})
	if err != nil {
		return err
	}
	for _, result := range results {
		a.noteOnce(result.Image + " is " + result.Result)
	}
	return a.reportImages(results, false)
}

func (a *app) reportImages(results []images.Result, lenient bool) error {
	if a.json {
		if err := printJSON(struct {
			Images []images.Result `json:"images"`
		}{results}); err != nil {
			return err
		}
	}
	var diagnosis stack.Diagnosis
	for _, result := range results {
		if failure := result.Failure; failure != nil {
			failure.Service = result.Service
			diagnosis.Causes = append(diagnosis.Causes, stack.Cause{Failure: *failure, State: stack.Failed})
		}
	}
	if len(diagnosis.Causes) == 0 || lenient {
		return nil
	}
	a.aim(&diagnosis)
	a.console.say("\n" + describeDiagnosis(a.console.err, diagnosis, 0))
	return exitCode(exitFailed)
}

func (a *app) buildCommand() *cobra.Command {
	var (
		options        images.BuildOptions
		f              imageFlags
		push, check    bool
		forceRemove    bool
		buildArgs, ssh []string
		passed         = map[string]*string{}
	)
	command := a.imageCommand(&cobra.Command{
		Use:     "build [SERVICE...]",
		Short:   "Build images",
		Long:    "Build images with the current builder of buildx, or where that is not installed, with `docker build` or `podman build`.",
		Example: "  tutti build\n  tutti build --no-cache --build-arg VERSION=2 api",
	}, &f, func(p *intent.Project, settings stack.Target) (images.Work, error) {
		var pushing *images.Work
		if push {
			work, err := images.Push(settings, os.Environ())
			if err != nil {
				return work, err
			}
			pushing = &work
		}
		options.Classic.KeepFailed = !forceRemove
		options.Args = types.NewMappingWithEquals(buildArgs).Resolve(types.Mapping(p.Env).Resolve)
		named := p.Stack.Names()
		p.Stack = p.Builds(options.Args)
		options.Env = proc.Env(os.Environ()).With(p.BuildSecrets()...)
		for flag, value := range passed {
			if *value != "" {
				options.Flags = append(options.Flags, "--"+flag+"="+*value)
			}
		}
		for _, key := range ssh {
			options.Flags = append(options.Flags, "--ssh="+cmp.Or(key, "default"))
		}
		if check {
			options.Flags = append(options.Flags, "--check")
		}
		if !check {
			f.send = &deploy.Sending{Options: options, Rebuild: true}
		}
		return images.Build(p.Stack, named, options, pushing), nil
	})
	flags := command.Flags()
	flags.BoolVar(&options.NoCache, "no-cache", false, "do not use the build cache")
	flags.BoolVar(&options.Pull, "pull", false, "pull newer base images")
	flags.BoolVar(&push, "push", false, "push each image that has a name, or with a cluster as --target, each to its registry; a server is sent them anyway")
	flags.BoolVar(&f.withDependencies, "with-dependencies", false, "build the dependencies of the named services too")
	flags.BoolVar(&check, "check", false, "only check the Dockerfile (BuildKit)")
	flags.StringArrayVar(&buildArgs, "build-arg", nil, "set a build argument, as KEY=VALUE")
	flags.StringArrayVar(&ssh, "ssh", nil, "give the build an SSH agent or key, such as default (BuildKit)")
	flags.StringVar(&options.Builder, "builder", "", "the builder to use (BuildKit)")
	passed["provenance"] = flags.String("provenance", "", "add a provenance attestation (BuildKit)")
	passed["sbom"] = flags.String("sbom", "", "add a bill of materials (BuildKit)")
	passed["memory"] = flags.StringP("memory", "m", "", "limit the build's memory (classic builder)")
	flags.BoolVar(&options.Classic.Compress, "compress", false, "compress the context on its way to the engine (classic builder)")
	flags.BoolVar(&forceRemove, "force-rm", true, "remove the container of a step that fails (classic builder)")
	flags.BoolVar(&options.Classic.KeepAll, "no-rm", false, "keep the containers of all steps (classic builder)")
	flags.BoolVar(&f.parallel, "parallel", true, "build side by side; for a number, put --parallel N before the command")
	return command
}

func (a *app) pullCommand() *cobra.Command {
	var (
		f             imageFlags
		skipBuildable bool
		policy        string
	)
	command := a.imageCommand(&cobra.Command{
		Use:     "pull [SERVICE...]",
		Short:   "Pull images",
		Long:    "Pull images with your registry credentials. The next up updates the services whose image changed.",
		Example: "  tutti pull\n  tutti pull --policy missing db",
	}, &f, func(p *intent.Project, settings stack.Target) (images.Work, error) {
		if settings.Type.OnCluster() {
			return images.Work{}, stack.Invalidf("a cluster's nodes pull their own images; to pull to this machine, pass --target local")
		}
		p.Stack = p.Pulls()
		images.ForPull(p.Stack)
		return images.Pull(policy, skipBuildable, os.Environ()), nil
	})
	flags := command.Flags()
	flags.BoolVar(&f.withDependencies, "include-deps", false, "pull the images of dependencies too")
	flags.BoolVar(&f.lenient, "ignore-pull-failures", false, "exit 0 even if an image cannot be pulled")
	flags.BoolVar(&skipBuildable, "ignore-buildable", false, "leave out images that can be built")
	flags.Var(choice(&policy, "always", "missing"), "policy", "always or missing")
	flags.BoolVar(&f.parallel, "parallel", true, "pull side by side; for a number, put --parallel N before the command")
	flags.BoolVar(&f.noParallel, "no-parallel", false, "pull one image at a time")
	return command
}

func (a *app) pushCommand() *cobra.Command {
	var f imageFlags
	command := a.imageCommand(&cobra.Command{
		Use:     "push [SERVICE...]",
		Short:   "Push built images",
		Long:    "Push the images of the services that have both `build` and `image`.\nWith --target, push every built image to that target's registry, or to its server.",
		Example: "  tutti build && tutti push",
	}, &f, func(p *intent.Project, settings stack.Target) (images.Work, error) {
		if settings.Type == stack.SSH {
			p.Stack, f.send = p.Builds(nil), &deploy.Sending{Options: images.BuildOptions{Env: p.BuildSecrets()}}
		}
		return images.Push(settings, os.Environ())
	})
	flags := command.Flags()
	flags.BoolVar(&f.withDependencies, "include-deps", false, "push the images of dependencies too")
	flags.BoolVar(&f.lenient, "ignore-push-failures", false, "exit 0 even if an image cannot be pushed")
	return command
}
