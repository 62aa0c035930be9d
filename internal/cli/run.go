package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"tutti/internal/core"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

type runFlags struct {
	streamFlags
	want                            wantFlags
	name, user, workdir             string
	entrypoint                      *string
	env, envFiles, labels           []string
	volumes, ports, capAdd, capDrop []string
	remove, aliases, servicePorts   bool
	quiet, quietPull, quietBuild    bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	var entrypoint string
	command := &cobra.Command{
		Use:   "run SERVICE [COMMAND [ARG...]]",
		Short: "Run a one-off instance of a service",
		Long:  "Bring up what a service depends on, then run one instance of it, with another command if one is given.\nIt exits with the command's code.",
		Example: `  tutti run --rm api ./manage.py migrate
  tutti run --rm --no-deps -e DEBUG=1 worker sh`,
		Args: cobra.MinimumNArgs(1), ValidArgsFunction: a.completeFirstService,
	}
	command.RunE = a.runHandlingSignals(func(ctx context.Context, args []string) error {
		if command.Flags().Changed("entrypoint") {
			f.entrypoint = &entrypoint
		}
		return a.runOnce(ctx, &f, args[0], commandAfter(args))
	})
	flags, request := command.Flags(), &f.want.Request
	f.register(flags)
	flags.BoolVar(&f.remove, "rm", false, "remove the container when it ends")
	flags.StringVar(&f.name, "name", "", "name the instance")
	flags.StringVar(&entrypoint, "entrypoint", "", "use another entrypoint")
	flags.StringVarP(&f.user, "user", "u", "", "run it as this user")
	flags.StringVarP(&f.workdir, "workdir", "w", "", "run it in this folder")
	flags.StringArrayVarP(&f.env, "env", "e", nil, "set a variable, as KEY=VALUE")
	flags.StringArrayVar(&f.envFiles, "env-from-file", nil, "set the variables of a file")
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "set a label, as KEY=VALUE")
	flags.StringArrayVarP(&f.volumes, "volume", "v", nil, "mount a volume or a path")
	flags.StringArrayVarP(&f.ports, "publish", "p", nil, "publish a port")
	flags.StringArrayVar(&f.capAdd, "cap-add", nil, "add a capability")
	flags.StringArrayVar(&f.capDrop, "cap-drop", nil, "drop a capability")
	flags.BoolVarP(&f.servicePorts, "service-ports", "P", false, "publish the service's own ports")
	flags.BoolVar(&f.aliases, "use-aliases", false, "let it answer to the service's names on its networks")
	flags.BoolVar(&f.want.NoDeps, "no-deps", false, "do not start what it depends on")
	flags.BoolVar(&request.Build, "build", false, "build images first")
	flags.StringVar(&request.Pull, "pull", "", "when to pull images: always, missing or never")
	flags.BoolVar(&request.Plan.RemoveOrphans, "remove-orphans", false, "remove services that are no longer in the file")
	flags.BoolVarP(&request.Yes, "yes", "y", false, "take over a stack that another folder owns, and give up the data in any pod or machine that goes")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "do not show progress")
	flags.BoolVar(&f.quietPull, "quiet-pull", false, "do not show the progress of images")
	flags.BoolVar(&f.quietBuild, "quiet-build", false, "the same as --quiet-pull")
	return command
}

func (a *app) runOnce(parent context.Context, f *runFlags, name string, args []string) error {
	ctx, stop := a.interruptible(parent)
	defer stop()
	wanted, at, err := a.want(ctx, &f.want, []string{name})
	if err != nil {
		return interrupted(ctx, err)
	}
	p, request := wanted.Project, wanted.Request
	spec := *p.Stack.Services[name]
	if spec.Kind() == stack.Resource {
		return stack.Invalidf("%s is a resource, which has no instance to run", name)
	} else if p.Stack.Away != nil && spec.Provider.OwnServer() {
		return stack.Invalidf("%s is a resource, and a second server on its data would damage that; `tutti exec %s` runs a command beside the first", name, name)
	}
	_, translatable, err := f.oneOff(p, spec, args)
	if err != nil {
		return err
	}
	request.Plan.Prepare = name
	op, err := a.submit(ctx, at, request)
	if err != nil {
		return p.Explain(err)
	}
	op.project, op.hide = p, func(task stack.Task) bool {
		return f.quiet || task.Service != "" && task.Step == "" || (f.quietPull || f.quietBuild) && isImageTask(task)
	}
	final, err := op.wait(ctx)
	if err != nil || final.Outcome != stack.OutcomeSucceeded {
		return cmp.Or(err, a.conclude(final, nil))
	}
	status, err := at.Status(ctx, at.ref, core.Selection{}, false)
	if err != nil {
		return interrupted(ctx, err)
	}
	supplied, err := at.Environment(ctx, at.ref, core.EnvironmentQuery{Service: name, Stack: cmp.Or(translatable, p.Stack), Inside: true})
	if err != nil {
		return interrupted(ctx, err)
	}
	if len(supplied.Unknown) > 0 {
		return fmt.Errorf("no value is known for %s, since what supplies it has not been started; leave out --no-deps", text.List(supplied.Unknown))
	}
	spec.ImageID, spec.Supplied = final.ImageID, supplied.Variables
	service, translatable, err := f.oneOff(p, spec, args)
	if err != nil {
		return err
	}
	slug := make([]byte, 6)
	rand.Read(slug)
	generated := p.Stack.Join(name, "run", hex.EncodeToString(slug))
	if at.ref.Cluster != nil {
		generated = name + "-run-" + hex.EncodeToString(slug)
	}
	oneOff := target.OneOff{
		Project: p.Stack.Project, Service: service, Name: cmp.Or(f.name, generated), Stack: translatable,
		Peers: map[string][]stack.Instance{}, Env: os.Environ(), Aliases: f.aliases, Remove: f.remove, Detach: f.detach,
	}
	oneOff.Recorded = func() { _, _ = at.Status(parent, at.ref, core.Selection{}, false) } // the next daemon lists it anyway
	for _, peer := range status.Services {
		for _, instance := range peer.Instances {
			oneOff.Peers[peer.Name] = append(oneOff.Peers[peer.Name], instance.Instance)
		}
	}
	sessions, err := a.sessions(at, status, service.Kind())
	if err != nil {
		return err
	}
	defer sessions.Close()
	stop()
	if at.ref.Cluster != nil && !f.detach {
		a.prepareOutputOfPod()
	}
	err = a.withStreams(f.streamFlags, func(streams target.Streams) (int, error) { return sessions.Run(parent, oneOff, streams) })
	if err == nil && f.detach {
		fmt.Println(oneOff.Name)
	}
	return err
}
