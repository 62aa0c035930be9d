package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/proc"
	"tutti/internal/secret"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
	"tutti/internal/text"
)

// BuildOptions are the flags of `build`.
type BuildOptions struct {
	NoCache, Pull bool
	Args          types.MappingWithEquals
	// Flags go to `docker build` as they are.
	Flags []string
	// OnePlatform builds only what this engine is about to run.
	OnePlatform bool
	// Tag replaces all the names that the file gives the image.
	Tag string
	// Images maps services to their images' names.
	Images   map[string]string
	Env      proc.Env
	Progress target.Progress
}

// Build builds a service's image with the docker program, which uses BuildKit where it is installed.
func (d *Driver) Build(ctx context.Context, project stack.Project, service *stack.Service, options BuildOptions) error {
	path, err := options.Env.LookPath("docker", project.Dir)
	if err != nil {
		return &stack.Failure{Reason: "building needs the docker program: " + err.Error(), Next: "install Docker's command line"}
	}
	args, variables := buildArguments(project, service, options)
	command := exec.CommandContext(ctx, path, slices.Concat(d.programFlags(), args)...)
	// Default attestations carry a time, and would give an unchanged image a new id at every build.
	command.Env = proc.Env{"BUILDX_NO_DEFAULT_ATTESTATIONS=1"}.With(options.Env...).With("BUILDKIT_PROGRESS=plain", "DOCKER_HOST=", "DOCKER_CONTEXT=").With(variables...)
	if d.onTriton() {
		command.Env = proc.Env(command.Env).With("DOCKER_BUILDKIT=0", "DOCKER_API_VERSION="+TritonAPI)
	}
	command.Dir, command.Stdin = project.Dir, strings.NewReader(service.Compose.Build.DockerfileInline)
	command.Cancel = func() error { return command.Process.Signal(os.Interrupt) }
	command.WaitDelay = 3 * time.Second
	output := text.NewTranscript(options.Progress)
	command.Stdout, command.Stderr = output, output

	options.Progress("building " + service.Image)
	err = command.Run()
	lines := output.Lines()
	if err == nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	failure := &stack.Failure{Reason: fmt.Sprintf("the build of %s failed (%v)", service.Image, err), Lines: lines, Next: "tutti build " + service.Name}
	if slices.ContainsFunc(lines, func(line string) bool {
		return strings.Contains(line, "unknown flag") || strings.Contains(line, "requires BuildKit")
	}) {
		failure.Next = "this build needs BuildKit: install Docker's buildx plugin"
	}
	return failure
}

// programFlags point the docker program at this driver's engine.
func (d *Driver) programFlags() []string {
	c := d.connection
	flags := []string{"--config", c.ConfigDir}
	if c.Context != "" {
		return append(flags, "--context", c.Context)
	}
	flags = append(flags, "--host", c.Host)
	if c.TLS {
		flags = append(flags, "--tls", "--tlsverify="+strconv.FormatBool(!c.SkipVerify), "--tlscacert="+c.CAFile, "--tlscert="+c.CertFile, "--tlskey="+c.KeyFile)
	}
	return flags
}

// buildArguments also returns the variables that carry the values of build arguments, which would be on
// show to every user of the machine if they were on the command line.
func buildArguments(project stack.Project, service *stack.Service, options BuildOptions) (args []string, variables proc.Env) {
	build := service.Compose.Build
	args = []string{"build", "--force-rm"} // the classic builder would keep the container of a failed step
	add := func(flag string, values ...string) {
		for _, value := range values {
			if value != "" {
				args = append(args, "--"+flag+"="+value)
			}
		}
	}
	addIf := func(flag string, set bool) {
		if set {
			args = append(args, "--"+flag)
		}
	}

	add("tag", cmp.Or(options.Tag, service.Image))
	if options.Tag == "" {
		add("tag", build.Tags...)
	}
	switch {
	case build.DockerfileInline != "":
		add("file", "-")
	case filepath.IsAbs(build.Context) && !filepath.IsAbs(build.Dockerfile):
		add("file", filepath.Join(build.Context, cmp.Or(build.Dockerfile, "Dockerfile")))
	default:
		add("file", build.Dockerfile)
	}
	labels := map[string]string{}
	maps.Copy(labels, build.Labels)
	maps.Copy(labels, map[string]string{labelProject: project.Name, labelService: service.Name, labelVersion: composeVersion})
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		add("label", key+"="+labels[key])
	}
	for _, entry := range driver.Variables(types.MappingWithEquals{}.OverrideBy(build.Args).OverrideBy(options.Args)) {
		if key, _, _ := strings.Cut(entry, "="); steersDocker(key) {
			add("build-arg", entry)
		} else {
			add("build-arg", key)
			variables = append(variables, entry)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(build.AdditionalContexts)) {
		source := build.AdditionalContexts[name]
		if other, ok := strings.CutPrefix(source, types.ServicePrefix); ok {
			source = "docker-image://" + cmp.Or(options.Images[other], project.Join(other))
		}
		add("build-context", name+"="+source)
	}
	for _, secret := range build.Secrets {
		source, id := service.BuildSecrets[secret.Source], "id="+cmp.Or(secret.Target, secret.Source)
		if source.Environment != "" {
			add("secret", id+",env="+source.Environment)
		} else {
			add("secret", id+`,"src=`+strings.ReplaceAll(source.File, `"`, `""`)+`"`)
		}
	}
	for _, key := range build.SSH {
		add("ssh", strings.TrimSuffix(key.ID+"="+key.Path, "="))
	}
	for _, name := range slices.Sorted(maps.Keys(build.Ulimits)) {
		soft, hard := ulimit(build.Ulimits[name])
		add("ulimit", fmt.Sprintf("%s=%d:%d", name, soft, hard))
	}
	if options.OnePlatform && (service.Compose.Platform != "" || len(build.Platforms) > 1) {
		add("platform", service.Compose.Platform)
	} else {
		add("platform", cmp.Or(strings.Join(build.Platforms, ","), service.Compose.Platform))
	}
	if build.ShmSize > 0 {
		add("shm-size", strconv.FormatInt(int64(build.ShmSize), 10))
	}
	if build.Privileged {
		add("allow", "security.insecure")
	}
	add("allow", build.Entitlements...)
	add("add-host", slices.Sorted(slices.Values(build.ExtraHosts.AsList(":")))...)
	add("cache-from", build.CacheFrom...)
	add("cache-to", build.CacheTo...)
	add("no-cache-filter", build.NoCacheFilter...)
	add("isolation", build.Isolation)
	add("network", build.Network)
	add("target", build.Target)
	add("provenance", build.Provenance)
	add("sbom", build.SBOM)
	addIf("no-cache", build.NoCache || options.NoCache)
	addIf("pull", build.Pull || options.Pull)
	// Any builder but the engine's own keeps the image to itself.
	addIf("load", options.Env.Get("BUILDX_BUILDER") != "")
	return slices.Concat(args, options.Flags, []string{"--", build.Context}), variables
}

// steersDocker reports whether a variable would change how the docker program behaves, or what that runs: git, ssh,
// and credential helpers, which are often scripts.
func steersDocker(key string) bool {
	key = strings.ToUpper(key)
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	return slices.Contains([]string{"PATH", "HOME", "TMPDIR", "GODEBUG", "ENV", "SHELLOPTS", "PS4", "GCONV_PATH", "NODE_OPTIONS", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"}, key) ||
		strings.HasSuffix(key, "_PROXY") || startsWith("DOCKER_", "BUILDKIT_", "BUILDX_", "XDG_", "LD_", "DYLD_", "SSL_CERT_", "SSH_AUTH_") ||
		startsWith("GIT_", "SSH_", "BASH", "PYTHON", "PERL5", "RUBY", "CLOUDSDK_") && !secret.Named(key)
}
