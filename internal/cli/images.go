package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/spf13/cobra"

	"tutti/internal/composefile"
	"tutti/internal/intent"
	"tutti/internal/proc"
	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/triton"
)

// engine connects to Docker for work on images, which touches no stack and so needs no daemon.
func (a *app) engine(ctx context.Context, project string) (*docker.Driver, error) {
	connection, err := a.targetsEngine(ctx)
	if err != nil {
		return nil, err
	}
	if connection.Triton != nil && connection.Host == "" {
		return nil, triton.ErrNoEndpoint
	}
	driver, err := docker.New(*connection, project, nil)
	if err != nil {
		return nil, err
	}
	return driver, driver.Ping(ctx)
}

// imageWork is what `build`, `pull` or `push` does to the images of a project.
type imageWork struct {
	project *intent.Project
	quiet   bool
	// lenient turns failures into warnings.
	lenient bool
	// wants reports whether a service's image is concerned.
	wants func(*stack.Service) bool
	// do returns how it ended.
	do func(engine *docker.Driver, service *stack.Service, progress func(string)) (string, error)
}

type imageResult struct {
	Service string `json:"service"`
	Image   string `json:"image"`
	Result  string `json:"result"`
	Error   string `json:"error,omitempty"`

	failure *stack.Failure
	done    chan struct{}
}

func (a *app) workOnImages(ctx context.Context, work imageWork) error {
	wanted, results, byImage := work.project.Stack, []*imageResult{}, map[[2]string]*imageResult{}
	order, cycle := stack.Order(wanted.Names(), func(name string) []string { return wanted.Services[name].Bases() })
	if cycle != nil {
		return stack.Invalidf("these builds start from each other's images: %s", strings.Join(cycle, " → "))
	}
	byService := map[string]*imageResult{}
	for _, name := range order {
		service := wanted.Services[name]
		key := [2]string{service.Image, service.Compose.Platform}
		if service.Image == "" || !work.wants(service) {
			continue
		}
		if byImage[key] == nil {
			byImage[key] = &imageResult{Service: name, Image: service.Image, done: make(chan struct{})}
			results = append(results, byImage[key])
			byService[name] = byImage[key]
		}
	}
	if len(results) == 0 {
		a.console.sayf("There is no such image among the selected services.")
		return a.reportImages(results, work.lenient)
	}
	engine, err := a.engine(ctx, wanted.Name)
	if err != nil {
		return err
	}
	defer engine.Close()

	shown := a.startProgress(func(stack.Task) bool { return work.quiet })
	var group sync.WaitGroup
	slots := make(chan struct{}, 8)
	for i, result := range results {
		task, service := shown.add(i+1, result.Service), wanted.Services[result.Service]
		group.Go(func() {
			defer close(result.done)
			for _, base := range service.Bases() {
				if other := byService[base]; other != nil {
					<-other.done
				}
			}
			slots <- struct{}{}
			defer func() { <-slots }()
			var err error
			if result.Result, err = work.do(engine, service, task.report); err == nil {
				task.say(stack.OutcomeSucceeded, result.Result)
				return
			}
			result.Result, result.Error, result.failure = "failed", stack.Reason(err), &stack.Failure{Reason: stack.Reason(err)}
			errors.As(err, &result.failure)
			task.say(stack.OutcomeFailed, result.Error)
		})
	}
	group.Wait()
	shown.finish()
	return cmp.Or(context.Cause(ctx), a.reportImages(results, work.lenient))
}

func (a *app) reportImages(results []*imageResult, lenient bool) error {
	if a.json {
		if err := printJSON(struct {
			Images []*imageResult `json:"images"`
		}{results}); err != nil {
			return err
		}
	}
	var diagnosis stack.Diagnosis
	for _, result := range results {
		if failure := result.failure; failure != nil {
			if failure.Service = result.Service; strings.HasPrefix(failure.Next, "tutti build") {
				failure.Next = "tutti --progress plain build " + result.Service
			}
			diagnosis.Causes = append(diagnosis.Causes, stack.Cause{Failure: *failure, State: stack.Failed})
		}
	}
	if len(diagnosis.Causes) == 0 || lenient {
		return nil
	}
	a.console.sayf("\n%s", strings.TrimSuffix(describeDiagnosis(a.console.err, diagnosis, 0), "\n"))
	return exitCode(exitFailed)
}

func (a *app) buildCommand() *cobra.Command {
	var (
		options                docker.BuildOptions
		withDependencies, push bool
		quiet, check           bool
		buildArgs, ssh         []string
		passed                 = map[string]*string{}
	)
	command := &cobra.Command{
		Use:               "build [SERVICE...]",
		Short:             "Build images",
		Long:              "Build images with the docker program, which uses BuildKit where it is installed.",
		Example:           "  tutti build\n  tutti build --no-cache --build-arg VERSION=2 api",
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) error {
			p, err := a.loadImages(ctx, composefile.Selection{Services: services, NoDeps: !withDependencies})
			if err != nil {
				return err
			}
			pusher, err := a.pusherFor(p, push)
			if err != nil {
				return err
			}
			options.Env, options.Images = proc.Env(os.Environ()).With(p.BuildSecrets()...), map[string]string{}
			options.Args = types.NewMappingWithEquals(buildArgs).Resolve(types.Mapping(p.Env).Resolve)
			for name, service := range p.Stack.Services {
				options.Images[name] = service.Image
			}
			for flag, value := range passed {
				if *value != "" {
					options.Flags = append(options.Flags, "--"+flag+"="+*value)
				}
			}
			for _, key := range ssh {
				options.Flags = append(options.Flags, "--ssh="+key)
			}
			if *passed["builder"] != "" {
				options.Flags = append(options.Flags, "--load")
			}
			if check {
				options.Flags = append(options.Flags, "--check")
			}
			return a.workOnImages(ctx, imageWork{
				project: p, quiet: quiet, wants: func(s *stack.Service) bool { return s.Compose.Build != nil },
				do: func(engine *docker.Driver, service *stack.Service, progress func(string)) (string, error) {
					own := options
					own.Progress = progress
					if err := engine.Build(ctx, p.Stack.Project, service, own); err != nil || !push || !pusher.wants(service) {
						return "built " + service.Image, err
					}
					name, err := pusher.push(ctx, engine, service, progress)
					return "built and pushed " + name, err
				},
			})
		}),
	}
	flags := command.Flags()
	flags.BoolVar(&options.NoCache, "no-cache", false, "do not use the build cache")
	flags.BoolVar(&options.Pull, "pull", false, "pull newer base images")
	flags.BoolVar(&push, "push", false, "push each image that has a name, or with --target, each to its registry")
	flags.BoolVar(&withDependencies, "with-dependencies", false, "build the dependencies of the named services too")
	flags.BoolVarP(&quiet, "quiet", "q", false, "do not show progress")
	flags.BoolVar(&check, "check", false, "only check the Dockerfile (BuildKit)")
	flags.StringArrayVar(&buildArgs, "build-arg", nil, "set a build argument, as KEY=VALUE")
	flags.StringArrayVar(&ssh, "ssh", nil, "give the build an SSH agent or key, such as default (BuildKit)")
	passed["builder"] = flags.String("builder", "", "the builder to use (BuildKit)")
	passed["provenance"] = flags.String("provenance", "", "add a provenance attestation (BuildKit)")
	passed["sbom"] = flags.String("sbom", "", "add a bill of materials (BuildKit)")
	passed["memory"] = flags.StringP("memory", "m", "", "limit the build's memory (classic builder)")
	ignored(flags, "parallel", "compress", "force-rm", "no-rm")
	a.jsonFlag(command)
	return command
}

// loadImages loads the file for a command that needs no config or secret, with the services that the selected
// builds start from.
func (a *app) loadImages(ctx context.Context, selection composefile.Selection) (*intent.Project, error) {
	for {
		loaded, err := composefile.Load(ctx, a.fileOptions(), selection)
		if err != nil {
			return nil, err
		}
		if settings, err := a.reader().Settings(loaded); err == nil && settings.Type != stack.Local { // the caller reports a wrong target
			delete(loaded.Env, "DOCKER_DEFAULT_PLATFORM") // as for `up`, only the file says what a cluster runs
		}
		p, missing := &intent.Project{Loaded: loaded, Stack: loaded.Images()}, false
		for _, name := range p.Stack.Names() {
			for _, base := range p.Stack.Services[name].Bases() {
				if p.Stack.Services[base] == nil && !slices.Contains(selection.Services, base) {
					selection.Services, missing = slices.Concat(selection.Services, p.Stack.Names(), []string{base}), true
				}
			}
		}
		if !missing {
			for _, warning := range loaded.Warnings {
				a.console.warn(warning)
			}
			return p, nil
		}
	}
}

func (a *app) pullCommand() *cobra.Command {
	var (
		work                            imageWork
		withDependencies, skipBuildable bool
		policy                          string
	)
	command := &cobra.Command{
		Use:               "pull [SERVICE...]",
		Short:             "Pull images",
		Long:              "Pull images with your registry credentials. The next up updates the services whose image changed.",
		Example:           "  tutti pull\n  tutti pull --policy missing db",
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) (err error) {
			if err := oneOf("policy", policy, "always", "missing"); err != nil {
				return err
			}
			if work.project, err = a.loadImages(ctx, composefile.Selection{Services: services, NoDeps: !withDependencies}); err != nil {
				return err
			}
			if settings, err := a.reader().Settings(work.project.Loaded); err != nil || settings.Type.OnCluster() {
				return cmp.Or(err, stack.Invalidf("a cluster's nodes pull their own images; to pull to this machine, pass --target local"))
			}
			addHookImages(work.project.Stack)
			work.wants = func(s *stack.Service) bool {
				never := slices.Contains([]string{types.PullPolicyNever, types.PullPolicyBuild}, cmp.Or(policy, s.Compose.PullPolicy))
				return s.Compose.Image != "" && !never && (!skipBuildable || s.Compose.Build == nil)
			}
			work.do = func(engine *docker.Driver, s *stack.Service, progress func(string)) (string, error) {
				if policy == types.PullPolicyMissing || policy == "" && s.Compose.PullPolicy == types.PullPolicyMissing && !floats(s.Image) {
					if there, err := engine.HasImage(ctx, s.Image, s.Compose.Platform); there || err != nil {
						return s.Image + " is already there", err
					}
				}
				err := engine.Pull(ctx, s.Image, s.Compose.Platform, os.Environ(), progress)
				if err != nil && s.Compose.Build != nil && ctx.Err() == nil {
					return s.Image + " is not in a registry, and has to be built", nil
				}
				return "pulled " + s.Image, err
			}
			return a.workOnImages(ctx, work)
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&work.quiet, "quiet", "q", false, "do not show progress")
	flags.BoolVar(&withDependencies, "include-deps", false, "pull the images of dependencies too")
	flags.BoolVar(&work.lenient, "ignore-pull-failures", false, "exit 0 even if an image cannot be pulled")
	flags.BoolVar(&skipBuildable, "ignore-buildable", false, "leave out images that can be built")
	flags.StringVar(&policy, "policy", "", "always or missing")
	ignored(flags, "parallel", "no-parallel")
	a.jsonFlag(command)
	return command
}

// addHookImages lists each pre_start hook that has an image of its own as a service, so that it is pulled too.
func addHookImages(wanted *stack.Stack) {
	for _, name := range wanted.Names() {
		owner := wanted.Services[name]
		for i, hook := range owner.Compose.PreStart {
			if hook.Image != "" && hook.Image != owner.Image {
				service := &stack.Service{Name: fmt.Sprintf("%s.pre_start.%d", name, i), Image: hook.Image}
				service.Compose.Image, service.Compose.Platform = hook.Image, hook.Platform
				if owner.Compose.PullPolicy != types.PullPolicyBuild { // a hook's image cannot be built
					service.Compose.PullPolicy = owner.Compose.PullPolicy
				}
				wanted.Services[service.Name] = service
			}
		}
	}
}

// floats reports whether an image's tag is latest, which `pull` refreshes even under the policy missing.
func floats(image string) bool {
	name := image[strings.LastIndex(image, "/")+1:]
	return !strings.ContainsAny(name, ":@") || strings.HasSuffix(name, ":latest")
}

func (a *app) pushCommand() *cobra.Command {
	var work imageWork
	var withDependencies bool
	command := &cobra.Command{
		Use:               "push [SERVICE...]",
		Short:             "Push built images",
		Long:              "Push the images of the services that have both `build` and `image`.\nWith --target, push every built image to that target's registry.",
		Example:           "  tutti build && tutti push",
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) (err error) {
			if work.project, err = a.loadImages(ctx, composefile.Selection{Services: services, NoDeps: !withDependencies}); err != nil {
				return err
			}
			pusher, err := a.pusherFor(work.project, true)
			if err != nil {
				return err
			}
			work.wants = pusher.wants
			work.do = func(engine *docker.Driver, s *stack.Service, progress func(string)) (string, error) {
				name, err := pusher.push(ctx, engine, s, progress)
				return "pushed " + name, err
			}
			return a.workOnImages(ctx, work)
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&work.quiet, "quiet", "q", false, "do not show progress")
	flags.BoolVar(&withDependencies, "include-deps", false, "push the images of dependencies too")
	flags.BoolVar(&work.lenient, "ignore-push-failures", false, "exit 0 even if an image cannot be pushed")
	a.jsonFlag(command)
	return command
}
