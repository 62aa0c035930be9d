package docker

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"
	dockerconfig "github.com/docker/cli/cli/config"

	"tutti/internal/host/proc"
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
	// Builder names one of buildx's in place of the current one.
	Builder string
	// Flags go to the building program as they are.
	Flags   []string
	Classic ClassicOptions
	// OnePlatform builds only what this engine is about to run.
	OnePlatform bool
	// Tag replaces all the names that the file gives the image.
	Tag string
	// Images maps services to their images' names.
	Images map[string]string
	// Renamed is set where those are not the names that Dockerfiles know them by.
	Renamed  bool
	Env      proc.Env
	Progress target.Progress
	// Hint says how to see the whole log of a build that fails.
	Hint string
}

// ClassicOptions are for a builder that gets its context as one archive, and runs each step in a container. BuildKit
// does neither.
type ClassicOptions struct {
	Compress bool
	// KeepFailed keeps the container of a step that fails, and KeepAll those of all steps.
	KeepFailed, KeepAll bool
}

func (o ClassicOptions) flags() []string {
	flags := []string{"--rm=" + strconv.FormatBool(!o.KeepAll), "--force-rm=" + strconv.FormatBool(!o.KeepAll && !o.KeepFailed)}
	if o.Compress {
		flags = append(flags, "--compress")
	}
	return flags
}

// blankProxies returns the build arguments that keep the docker program from adding the proxies of its configuration.
func (d *Driver) blankProxies(own types.MappingWithEquals) types.MappingWithEquals {
	config, _ := dockerconfig.Load(d.connection.ConfigDir) // one that cannot be read sets no proxy
	blank := types.MappingWithEquals{}
	for name := range config.ParseProxyConfig(d.connection.Host, nil) {
		if own[name] == nil {
			blank[name] = new("")
		}
	}
	return blank
}

// Build builds a service's image, and leaves it on the engine whichever builder made it.
func (d *Driver) Build(ctx context.Context, project stack.Project, service *stack.Service, options BuildOptions) error {
	b, err := d.chooseBuilder(ctx, project.Dir, options, needsBuildKit(service.Compose.Build, options) || renamesBases(service, options))
	if err != nil {
		return err
	}
	if options.Tag == "" && !options.Renamed && !d.onTriton() {
		if err := d.pinBeforeBuild(ctx, namesOf(service, options)); err != nil {
			return err
		}
	}
	bases, cleanUp, err := d.baseContexts(ctx, b, project, service, options)
	defer cleanUp()
	if err != nil {
		return err
	}
	if project.Confined {
		options.Args = d.blankProxies(service.Compose.Build.Args).OverrideBy(options.Args)
	}
	if b.kind == withBuildx && options.Classic != (ClassicOptions{}) {
		options.Progress("BuildKit archives no context and leaves no containers, so --compress, --no-rm and --force-rm need DOCKER_BUILDKIT=0")
	} else if b.kind != withBuildx {
		var dropped []string
		service, dropped = d.withoutBuildKit(service)
		if pulls(service, options) && len(localBases(project, service, options)) > 0 {
			options.Progress("without buildx, this build pulls no newer images: that would replace the base that was built here")
			service.Compose.Build.Pull, options.Pull = false, false
		}
		if len(dropped) > 0 {
			options.Progress("without buildx, this build passes over " + text.List(dropped))
		}
	}
	args, variables := buildArguments(project, service, options, bases)
	verb := b.verb(options.Classic)
	if slices.Contains(options.Flags, "--check") { // loading its result would give the image's names to an empty one
		verb = slices.DeleteFunc(verb, func(word string) bool { return word == "--load" })
	}
	command := b.command(ctx, slices.Concat(verb, args)...)
	command.Env, command.Stdin = b.env.With(variables...), strings.NewReader(service.Compose.Build.DockerfileInline)
	kept := text.NewTranscript(nil)
	output := text.NewTranscript(func(line string) {
		if d.onPodman() && legacyWarning().MatchString(line) {
			return
		}
		if options.Progress(line); !quotedSource().MatchString(line) {
			fmt.Fprintln(kept, line)
		}
	})
	command.Stdout, command.Stderr = output, output

	options.Progress("building " + service.Image)
	err = command.Run()
	output.Lines()
	lines := kept.Lines()
	if err == nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	failure := &stack.Failure{Reason: fmt.Sprintf("the build of %s failed (%v)", service.Image, err), Lines: lines, Next: cmp.Or(options.Hint, "tutti build "+service.Name)}
	if b.kind == withClassic && slices.ContainsFunc(lines, func(line string) bool {
		return strings.Contains(line, "unknown flag") || strings.Contains(line, "requires BuildKit")
	}) {
		failure.Next = "this build needs BuildKit: install Docker's buildx plugin, and leave DOCKER_BUILDKIT unset"
	}
	return failure
}

var (
	// BuildKit ends a failed build by quoting the Dockerfile, which would push the step's own output out of a failure's few lines.
	quotedSource = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(-{6,}$| *\d+ \|( |$))`) })
	// The docker program takes Podman's builder for Docker's old one, and says how to leave it.
	legacyWarning = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^DEPRECATED: The legacy builder|^ +(BuildKit is currently disabled|environment-variable\.$)`)
	})
)

// needsBuildKit reports whether a build has settings that the classic builder cannot take, nor do without.
func needsBuildKit(build *types.BuildConfig, options BuildOptions) bool {
	return len(build.Secrets)+len(build.SSH)+len(build.AdditionalContexts) > 0 || len(build.Platforms) > 1 && !options.OnePlatform || build.Privileged ||
		slices.ContainsFunc(options.Flags, func(flag string) bool { return !strings.HasPrefix(flag, "--memory=") })
}

// withoutBuildKit returns a copy of a service without the settings that only buildx takes and a build can do without, as Compose
// passes them over too. It also names them.
func (d *Driver) withoutBuildKit(service *stack.Service) (_ *stack.Service, dropped []string) {
	full := *service.Compose.Build
	build := full
	// The classic builder knows only images as caches, and Podman only repositories of its own making.
	build.CacheFrom = slices.DeleteFunc(slices.Clone(full.CacheFrom), func(cache string) bool { return d.onPodman() || strings.Contains(cache, "=") })
	build.CacheTo, build.Entitlements, build.Provenance, build.SBOM = nil, nil, "", ""
	build.NoCache, build.NoCacheFilter = full.NoCache || len(full.NoCacheFilter) > 0, nil
	for key, set := range map[string]bool{
		"cache_from": len(build.CacheFrom) < len(full.CacheFrom), "cache_to": len(full.CacheTo) > 0, "entitlements": len(full.Entitlements) > 0,
		"provenance": cmp.Or(full.Provenance, "false") != "false", "sbom": cmp.Or(full.SBOM, "false") != "false",
	} {
		if set {
			dropped = append(dropped, key)
		}
	}
	slices.Sort(dropped)
	trimmed := *service
	trimmed.Compose.Build = &build
	return &trimmed, dropped
}

// namesOf lists the names that a build gives its image.
func namesOf(service *stack.Service, options BuildOptions) []string {
	if options.Tag != "" {
		return []string{options.Tag}
	}
	return service.BuiltNames()
}

// dockerfileOf returns a build's --file.
func dockerfileOf(build *types.BuildConfig) string {
	switch {
	case build.DockerfileInline != "":
		return "-"
	case filepath.IsAbs(build.Context) && !filepath.IsAbs(build.Dockerfile):
		return filepath.Join(build.Context, cmp.Or(build.Dockerfile, "Dockerfile"))
	}
	return build.Dockerfile
}

// buildArguments also returns the variables that carry the values of build arguments, which would be on
// show to every user of the machine if they were on the command line.
func buildArguments(project stack.Project, service *stack.Service, options BuildOptions, bases map[string]string) (args []string, variables proc.Env) {
	build := service.Compose.Build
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

	add("tag", namesOf(service, options)...)
	add("file", dockerfileOf(build))
	labels := merged(build.Labels, types.Labels{labelProject: project.Name, labelService: service.Name, labelVersion: composeVersion})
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
	contexts := namedContexts(service, bases, options.Renamed)
	for _, name := range slices.Sorted(maps.Keys(contexts)) {
		add("build-context", name+"="+contexts[name])
	}
	for _, secret := range build.Secrets {
		source, id := service.BuildSecrets[secret.Source], "id="+cmp.Or(secret.Target, secret.Source)
		if source.Environment != "" {
			add("secret", id+",env="+source.Environment)
		} else if !strings.ContainsAny(source.File, ",\"\n") { // Podman reads no quotes
			add("secret", id+",src="+source.File)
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
	addIf("pull", pulls(service, options))
	return slices.Concat(args, options.Flags, []string{"--", build.Context}), variables
}

// steersDocker reports whether a variable would change how the docker or podman program behaves, or what that runs: git, ssh,
// and credential helpers, which are often scripts.
func steersDocker(key string) bool {
	key = strings.ToUpper(key)
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	return slices.Contains([]string{"PATH", "HOME", "TMPDIR", "GODEBUG", "ENV", "SHELLOPTS", "PS4", "GCONV_PATH", "NODE_OPTIONS", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"}, key) ||
		slices.Contains([]string{"CONTAINER_HOST", "CONTAINER_CONNECTION", "REGISTRY_AUTH_FILE"}, key) || startsWith("CONTAINERS_", "BUILDAH_") ||
		strings.HasSuffix(key, "_PROXY") || startsWith("DOCKER_", "BUILDKIT_", "BUILDX_", "XDG_", "LD_", "DYLD_", "SSL_CERT_", "SSH_AUTH_") ||
		startsWith("GIT_", "SSH_", "BASH", "PYTHON", "PERL5", "RUBY", "CLOUDSDK_") && !secret.Named(key)
}
