package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tutti/internal/api"
	"tutti/internal/core"
	"tutti/internal/daemon"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/source/composefile"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// globals are the flags that come before a command's name.
type globals struct {
	file                    composefile.Options
	context, ansi, progress string
	target, kubeContext     string
	noColor                 bool
	dryRun, allResources    bool
}

func (g *globals) register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&g.file.Files, "file", "f", nil, "Compose file; repeat it to add overrides")
	flags.StringVarP(&g.file.Name, "project-name", "p", "", "name of the stack")
	flags.StringArrayVar(&g.file.Profiles, "profile", nil, "profile to turn on")
	flags.StringArrayVar(&g.file.EnvFiles, "env-file", nil, "file of variables to use instead of .env")
	flags.StringVar(&g.file.Dir, "project-directory", "", "folder that relative paths start from (default: that of the first file)")
	flags.BoolVar(&g.file.Compatibility, "compatibility", false, "join generated names with _ as Compose v1 did")
	flags.StringVar(&g.context, "context", "", "Docker context to use")
	flags.StringVar(&g.target, "target", "", "where the stack runs: local, kubernetes, triton, or an entry of x-tutti.targets")
	flags.StringVar(&g.kubeContext, "kube-context", "", "kubeconfig context to use, even if the stack is bound to another")
	flags.StringVar(&g.ansi, "ansi", "", "when to use colour: auto, always or never")
	flags.StringVar(&g.progress, "progress", "", "how to show progress: auto, tty, plain, json or quiet")
	flags.BoolVar(&g.dryRun, "dry-run", false, "show what a command would change, and change nothing")
	flags.BoolVar(&g.allResources, "all-resources", false, "let config list networks and volumes that no service uses")
	flags.Int("parallel", -1, "")
	flags.Lookup("parallel").Hidden = true
	ignored(flags, "verbose")
}

const annotationDryRun = "dry-run"

func (g *globals) check(command *cobra.Command) error {
	if _, understood := command.Annotations[annotationDryRun]; g.dryRun && !understood {
		return stack.Invalidf("%s has no dry run; only up, down, start, stop, restart, scale, rm, rollback, install and uninstall do", command.Name())
	}
	if g.target = cmp.Or(g.target, os.Getenv(targetVariable)); g.kubeContext != "" && (g.target == "" || g.target == string(stack.Local)) {
		return intent.ErrKubeContext
	}
	g.ansi, g.progress = cmp.Or(g.ansi, os.Getenv("COMPOSE_ANSI")), cmp.Or(g.progress, os.Getenv("COMPOSE_PROGRESS"))
	return cmp.Or(oneOf("ansi", g.ansi, "auto", "always", "never"), oneOf("progress", g.progress, "auto", "tty", "plain", "json", "quiet"))
}

// app is what the commands share.
type app struct {
	globals globals
	console *console
	signals chan os.Signal
	// running is set once the command line has been understood.
	running bool
	json    bool
	// reads is set for a command that changes nothing, and noted holds what has been said once.
	reads bool
	noted sync.Map

	stdin  []byte
	home   home.Dir
	client *api.Client
}

func (a *app) jsonFlag(command *cobra.Command) {
	command.Flags().BoolVar(&a.json, "json", false, "print the result as JSON")
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printJSONLine(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func (a *app) daemon() (*api.Client, error) {
	if a.client == nil {
		var err error
		if a.home, err = home.Open(); err != nil {
			return nil, err
		}
		a.client = api.NewClient(a.home, os.Environ())
		a.client.Warn = a.console.warn
	}
	return a.client, nil
}

func (a *app) connection() (*target.Connection, error) {
	return daemon.Resolver{}.Engine(a.globals.context, os.Environ())
}

// targetsEngine is connection, unless --target names a data centre.
func (a *app) targetsEngine(ctx context.Context) (*target.Connection, error) {
	if a.globals.target == "" {
		return a.connection()
	}
	caller, err := a.caller()
	if err != nil {
		return nil, err
	}
	if connection, err := caller.DataCentre(ctx, new(a.fileOptions())); connection != nil || err != nil {
		return connection, err
	}
	return a.connection()
}

// reader is the user, for a command that reads the file and needs no daemon.
func (a *app) reader() *intent.Caller {
	return &intent.Caller{
		Resolver: daemon.Resolver{}, Env: os.Environ(), Connection: a.connection, Target: a.globals.target, KubeContext: a.globals.kubeContext,
		Warn: a.console.warn, Note: a.noteOnce,
	}
}

// caller is the user with their daemon.
func (a *app) caller() (*intent.Caller, error) {
	client, err := a.daemon()
	caller := a.reader()
	caller.Daemon, caller.Home = client, a.home
	return caller, err
}

// fileOptions can be called again, even when the file comes from standard input.
func (a *app) fileOptions() composefile.Options {
	options := a.globals.file
	options.Environ, options.Target = os.Environ(), a.globals.target
	if slices.Contains(options.Files, "-") && a.stdin == nil {
		a.stdin, _ = io.ReadAll(io.LimitReader(os.Stdin, composefile.MaxFileSize+1)) // the loader reports what is missing or too much
	}
	if options.Stdin = os.Stdin; a.stdin != nil {
		options.Stdin = bytes.NewReader(a.stdin)
	}
	return options
}

// load reads the file for this machine, for a command that needs all of it, and shows its warnings.
func (a *app) load(ctx context.Context, selection composefile.Selection) (*intent.Project, error) {
	reader := a.reader()
	loaded, err := reader.Read(ctx, a.fileOptions(), selection)
	if err != nil {
		return nil, err
	}
	return reader.ForThisMachine(loaded)
}

// place is a stack as a command has found it.
type place struct {
	*api.Client
	ref core.Ref
	// dir is the folder that the name was taken from; empty if the user named the stack with -p.
	dir     string
	hasFile bool
	// file is the project at hand, if hasFile is set.
	file stack.Project
	// profiles are the active ones, where there is a file.
	profiles *[]string
	// fileEnv holds the variables that .env adds.
	fileEnv proc.Env
}

func (a *app) placeOf(ctx context.Context, p *intent.Project) (*place, error) {
	caller, err := a.caller()
	if err != nil {
		return nil, err
	}
	ref, err := caller.RefOf(ctx, p)
	return a.placeAt(ref, p), err
}

// placeAt is placeOf once the daemon has told where the stack is.
func (a *app) placeAt(ref core.Ref, p *intent.Project) *place {
	return &place{Client: a.client, ref: ref, dir: p.Stack.Dir, hasFile: true, file: p.Stack.Project, fileEnv: a.reader().AddedVariables(p.Env)}
}

// onStack runs a command that needs only the stack's name, which is much cheaper to find than the whole file.
func (a *app) onStack(ctx context.Context, do func(*place) error) error {
	identity, identifyErr := composefile.Identify(a.fileOptions())
	if identifyErr != nil && identity.Dir == "" {
		return identifyErr
	}
	client, err := a.daemon()
	if err != nil {
		return err
	}
	at := &place{Client: client, ref: core.Ref{Name: identity.Name}, hasFile: len(identity.Files) > 0, file: identity.Project, fileEnv: a.reader().AddedVariables(identity.Env)}
	// A name from a variable, as in the .env of two clones, says no more about the stack than a folder's does.
	if a.globals.file.Name == "" {
		at.dir = identity.Dir
	}
	if at.hasFile {
		at.profiles = new(strings.Fields(strings.ReplaceAll(cmp.Or(strings.Join(a.globals.file.Profiles, ","), identity.Env["COMPOSE_PROFILES"], ","), ",", " ")))
	}
	if identifyErr != nil {
		if at.ref.Name = a.stackFrom(ctx, identity); at.ref.Name == "" {
			return identifyErr
		}
		a.console.warn("the file has a fault, so this uses the stack " + at.ref.Name + " that was started from it")
	}
	if err := a.findCluster(ctx, at); err != nil {
		return err
	} else if at.ref.Cluster != nil || at.ref.Triton() != nil {
		return do(at)
	}
	at.ref.Connection, err = a.connection()
	if err == nil {
		err = do(at)
	} else {
		at.ref.Connection = nil
	}
	// Only the whole file tells whether an engine that cannot be had is needed at all, and which services there are.
	_, unreachable := errors.AsType[*stack.UnreachableError](err)
	_, unknown := errors.AsType[*core.UnknownServiceError](err)
	if unreachable = unreachable || at.ref.Connection == nil; !at.hasFile || !unreachable && !unknown {
		return err
	}
	loaded, loadErr := composefile.Load(ctx, a.fileOptions(), composefile.Selection{AllProfiles: true})
	if loadErr != nil || unreachable && loaded.NeedsEngine() {
		return err
	}
	at.ref.HostOnly, at.ref.Defined = !loaded.NeedsEngine(), loaded.List("services")
	return do(at)
}

// stackFrom finds the one stack that was started from a file that cannot be read now, or returns "".
func (a *app) stackFrom(ctx context.Context, identity composefile.Identity) string {
	stacks, _ := a.client.List(ctx, nil) // without them, the file's own fault is reported
	stacks = slices.DeleteFunc(stacks, func(s core.Summary) bool { return s.Dir != identity.Dir || !slices.Equal(s.Files, identity.Files) })
	if len(stacks) != 1 {
		return ""
	}
	return stacks[0].Name
}

// completeServices offers the file's services to the shell.
func (a *app) completeServices(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	loaded, err := composefile.Load(context.Background(), a.fileOptions(), composefile.Selection{AllProfiles: true})
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return slices.DeleteFunc(loaded.List("services"), func(name string) bool { return slices.Contains(args, name) }), cobra.ShellCompDirectiveNoFileComp
}

// completeFirstService is for commands that take one service and then other words.
func (a *app) completeFirstService(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return a.completeServices(command, args, prefix)
}
