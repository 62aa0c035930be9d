package docker

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/cli/cli-plugins/metadata"
	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/moby/moby/client"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// builderKind is how a build is run.
type builderKind int

const (
	// withBuildx is `docker buildx build`. Unlike `docker build` it follows `docker buildx use`, as Compose does.
	withBuildx builderKind = iota
	// withClassic is `docker build` on the engine's classic builder.
	withClassic
	// withPodman is `podman build`.
	withPodman
)

// builder is a program that builds for this driver's engine.
type builder struct {
	kind      builderKind
	path, dir string
	flags     []string
	env       proc.Env
}

// chooseBuilder takes buildx wherever it is installed and not turned off, as Compose does. The exception is Podman with no
// builder chosen: there buildx would start a BuildKit container, which only a build that needsBuildKit is worth.
func (d *Driver) chooseBuilder(ctx context.Context, dir string, options BuildOptions, needsBuildKit bool) (builder, error) {
	// Default attestations carry a time, and would give an unchanged image a new digest at every build.
	env := proc.Env{"BUILDX_NO_DEFAULT_ATTESTATIONS=1"}.With(options.Env...).With("BUILDKIT_PROGRESS=plain", "DOCKER_HOST=", "DOCKER_CONTEXT=")
	if options.Builder != "" {
		env = env.With("BUILDX_BUILDER="+options.Builder, "DOCKER_BUILDKIT=1")
	}
	podman := builder{kind: withPodman, dir: dir, flags: []string{"--url", d.connection.Host}, env: env}
	if d.onPodman() && options.Builder == "" {
		podman.path, _ = env.LookPath("podman", dir) // without it, docker builds
	}
	path, err := env.LookPath("docker", dir)
	if err != nil && podman.path != "" {
		return podman, nil
	} else if err != nil {
		return builder{}, &stack.Failure{Reason: "building needs the docker program: " + err.Error(), Next: "install Docker's command line"}
	}
	buildx := builder{kind: withBuildx, path: path, dir: dir, flags: d.programFlags(options.Env), env: env}
	classic := buildx
	classic.kind, classic.env = withClassic, env.With("DOCKER_BUILDKIT=0")
	if d.onTriton() {
		classic.env = classic.env.With("DOCKER_API_VERSION=" + TritonAPI)
		return classic, nil
	}

	enabled, err := strconv.ParseBool(cmp.Or(env.Get("DOCKER_BUILDKIT"), "1"))
	if err != nil {
		return builder{}, stack.Invalidf("DOCKER_BUILDKIT is %q; set it to 1 or 0", env.Get("DOCKER_BUILDKIT"))
	}
	// Each call through the docker program starts the plugin twice, which takes longer than a cached build does.
	plugin := findBuildx(d.connection.ConfigDir)
	if plugin != "" {
		buildx.path, buildx.env = plugin, env.With(metadata.ReexecEnvvar+"="+path)
	}
	usable := enabled && (plugin != "" || buildx.command(ctx, "buildx", "version").Run() == nil)
	if usable && !d.onPodman() {
		return buildx, nil
	} else if usable {
		if name, _ := buildx.current(ctx); name != cmp.Or(d.connection.Context, "default") || needsBuildKit && podman.path == "" {
			return buildx, nil
		}
	}
	if needsBuildKit && podman.path != "" {
		return podman, nil
	}
	if !d.onPodman() {
		classic.env = env // Docker 20.10's program has a BuildKit client of its own, for DOCKER_BUILDKIT=1
	}
	return classic, nil
}

// systemPluginDirs are where the docker program looks last, in its order.
var systemPluginDirs = []string{"/usr/local/lib/docker/cli-plugins", "/usr/local/libexec/docker/cli-plugins", "/usr/lib/docker/cli-plugins", "/usr/libexec/docker/cli-plugins"}

// findBuildx returns the plugin that the docker program would run, or "" if it is in none of the usual places.
func findBuildx(configDir string) string {
	config, _ := dockerconfig.Load(configDir) // one that cannot be read names no folder
	for _, dir := range slices.Concat(config.CLIPluginsExtraDirs, []string{filepath.Join(configDir, "cli-plugins")}, systemPluginDirs) {
		if path, err := exec.LookPath(filepath.Join(dir, "docker-buildx")); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

func (b builder) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, b.path, slices.Concat(b.flags, args)...)
	command.Dir, command.Env, command.WaitDelay = b.dir, b.env, 3*time.Second
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	return command
}

// verb starts the arguments of a build.
func (b builder) verb(classic ClassicOptions) []string {
	switch b.kind {
	case withBuildx:
		return []string{"buildx", "build", "--load"} // any builder but the engine's own would keep the image to itself
	case withPodman:
		return append([]string{"build", "--format=docker"}, classic.flags()...) // its own format has no HEALTHCHECK
	}
	return append([]string{"build"}, classic.flags()...)
}

// current asks buildx which builder it would use. Both are "" if it cannot say, and then the build says why.
func (b builder) current(ctx context.Context) (name, driver string) {
	output, _ := b.command(ctx, "buildx", "inspect").Output()
	for line := range strings.Lines(string(output)) {
		switch key, value, _ := strings.Cut(line, ":"); key {
		case "Name":
			name = cmp.Or(name, strings.TrimSpace(value)) // later ones are its nodes'
		case "Driver":
			driver = strings.TrimSpace(value)
		}
	}
	return name, driver
}

// programFlags point the docker program at this driver's engine.
func (d *Driver) programFlags(env proc.Env) []string {
	c := d.connection
	flags := []string{"--config", c.ConfigDir}
	if c.Context != "" {
		return append(flags, "--context", c.Context)
	}
	// buildx remembers the chosen builder under the address as the user spells it, such as /var/run for /run, and
	// forgets the choice when it meets another.
	host, spelled := c.Host, cmp.Or(env.Get("DOCKER_HOST"), client.DefaultDockerHost)
	if path, ok := strings.CutPrefix(spelled, "unix://"); ok && "unix://"+followLinks(path) == host {
		host = spelled
	}
	flags = append(flags, "--host", host)
	if c.TLS {
		flags = append(flags, "--tls", "--tlsverify="+strconv.FormatBool(!c.SkipVerify), "--tlscacert="+c.CAFile, "--tlscert="+c.CertFile, "--tlskey="+c.KeyFile)
	}
	return flags
}
