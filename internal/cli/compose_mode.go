package cli

import (
	"cmp"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/docker/cli/cli-plugins/metadata"
	"github.com/docker/cli/cli-plugins/socket"
	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tutti/internal/cli/shim"
	"tutti/internal/daemon"
	"tutti/internal/host/proc"
	"tutti/internal/target"
)

// Under the name docker-compose, tutti stands in for Compose: as a program of its own, and as Docker's plugin.

// pluginWord is the command by which Docker knows the plugin.
const pluginWord = "compose"

const composeVersionLine = "Docker Compose version v" + daemon.ComposeVersion

// standsIn reports whether a command was called as Compose's.
func standsIn(command *cobra.Command) bool { return command.Root().Use == shim.Name }

// handshakeCommand is the one by which Docker tells a plugin from any other program.
func handshakeCommand() *cobra.Command {
	return &cobra.Command{
		Use: metadata.MetadataSubcommandName, Hidden: true,
		RunE: func(*cobra.Command, []string) error {
			return printJSON(metadata.Metadata{
				SchemaVersion: "0.1.0", Vendor: "tutti", Version: "v" + daemon.ComposeVersion, ShortDescription: "Run Compose files with tutti " + version(),
			})
		},
	}
}

// standInForCompose fits the commands to that, and returns the arguments that are theirs.
func (a *app) standInForCompose(root *cobra.Command, args []string) []string {
	flags := dockerFlags(&a.globals.context)
	var completing []string
	if len(args) > 0 && (args[0] == cobra.ShellCompRequestCmd || args[0] == cobra.ShellCompNoDescRequestCmd) {
		completing, args = args[:1], args[1:]
	}
	// Docker hands on its whole command line. Compose by itself takes those flags among its own.
	name := shim.Name
	if flags.Parse(args) == nil && flags.Arg(0) == pluginWord {
		name, args = "docker "+pluginWord, flags.Args()[1:]
	}
	if len(args) > 0 && (args[0] == "-v" || args[0] == "--version") {
		args = append([]string{"version"}, args[1:]...)
	}
	root.Flags().AddFlagSet(flags)
	root.AddCommand(handshakeCommand())
	root.Use, root.Annotations = shim.Name, map[string]string{cobra.CommandDisplayNameAnnotation: name}
	root.SetVersionTemplate(composeVersionLine + "\n")
	a.listenToDocker()
	return slices.Concat(completing, args)
}

// listenToDocker takes the closing of Docker's socket for the interrupt that Docker has had.
func (a *app) listenToDocker() {
	own := make(chan os.Signal, 1)
	signal.Notify(own, os.Interrupt, syscall.SIGTERM)
	socket.ConnectAndWait(func() {
		// Ctrl-C in a pipeline reaches both programs, and a second interrupt would kill the services.
		select {
		case <-own:
		case <-time.After(100 * time.Millisecond):
			a.signals <- os.Interrupt
		}
	})
	// Buildx, and any plugin that a service calls, would take these to mean that Docker has started it.
	for _, variable := range []string{socket.EnvKey, metadata.ReexecEnvvar} {
		_ = os.Unsetenv(variable) // it fails only on Windows
	}
}

// dockerFlags are the docker program's own.
func dockerFlags(context *string) *pflag.FlagSet {
	flags := pflag.NewFlagSet("docker", pflag.ContinueOnError)
	flags.SetInterspersed(false)
	flags.SetOutput(io.Discard)
	flags.StringVarP(context, "context", "c", "", "")
	flags.StringP("host", "H", "", "")
	// Whatever tutti runs must find the same contexts, credentials and builders.
	flags.Func("config", "", func(dir string) error {
		dir, err := filepath.Abs(dir)
		return cmp.Or(err, os.Setenv(dockerconfig.EnvOverrideConfigDir, dir))
	})
	flags.Bool("tls", false, "")
	flags.Bool("tlsverify", false, "")
	flags.String("tlscacert", "", "")
	flags.String("tlscert", "", "")
	flags.String("tlskey", "", "")
	// These two are about Docker's own log.
	flags.BoolP("debug", "D", false, "")
	flags.StringP("log-level", "l", "", "")
	flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = true })
	return flags
}

// dockerConnection finds the engine as the docker program would with those flags.
func dockerConnection(flags *pflag.FlagSet, context string) (*target.Connection, error) {
	value := func(name string) string { return flags.Lookup(name).Value.String() }
	env, host := proc.Env(os.Environ()), value("host")
	if err := conflict("--host", host != "", "--context", context != ""); err != nil {
		return nil, err
	} else if host != "" {
		env = env.With("DOCKER_HOST=" + host)
	}
	switch {
	case value("tlsverify") == "true":
		env = env.With("DOCKER_TLS_VERIFY=1")
	case flags.Changed("tlsverify"): // --tlsverify=false still asks for TLS
		env = env.With("DOCKER_TLS=1", "DOCKER_TLS_VERIFY=")
	case value("tls") == "true":
		env = env.With("DOCKER_TLS=1")
	}
	connection, err := daemon.Resolver{}.Engine(context, env)
	if err != nil || !connection.TLS || connection.Context != "" {
		return connection, err
	}
	for name, file := range map[string]*string{"tlscacert": &connection.CAFile, "tlscert": &connection.CertFile, "tlskey": &connection.KeyFile} {
		if value(name) != "" && err == nil {
			*file, err = filepath.Abs(value(name))
		}
	}
	return connection, err
}
