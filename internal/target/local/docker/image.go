package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	cerrdefs "github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// ResolveImage returns the id of a service's image, pulled or built first as its policy says.
func (d *Driver) ResolveImage(ctx context.Context, project stack.Project, service *stack.Service, options target.ImageOptions) (string, error) {
	config := service.Compose
	config.PullPolicy = cmp.Or(options.Pull, config.PullPolicy)
	if config.PullPolicy == types.PullPolicyRefresh && config.PullRefreshAfter != "" {
		config.PullPolicy = "every_" + config.PullRefreshAfter
	}
	policy, maxAge, err := config.GetPullPolicy()
	if err != nil {
		return "", err
	}
	buildable := config.Build != nil && !options.NoBuild
	build := buildable && (options.Build || policy == types.PullPolicyBuild)
	var local client.ImageInspectResult
	if !build || options.DryRun {
		if local, err = d.localImage(ctx, service.Image, config.Platform); err != nil || options.DryRun {
			return local.ID, err
		}
	}
	if err := d.pullCompanions(ctx, append([]*stack.Service{service}, options.Sharers...), options); err != nil {
		return "", err
	}

	asked := options.Pull != "" || !buildable || d.onTriton() || lacksDockerfile(config.Build)
	pull := !build && service.MayPull(asked) && policy != types.PullPolicyNever && policy != types.PullPolicyBuild &&
		(local.ID == "" || policy == types.PullPolicyAlways || policy == types.PullPolicyRefresh && time.Since(local.Metadata.LastTagTime) > maxAge)
	if pull {
		if err := d.Pull(ctx, service.Image, config.Platform, options.Env, options.Progress); err != nil && (config.Build == nil || ctx.Err() != nil) {
			return "", err
		} else if err != nil {
			options.Progress(err.Error())
			pull = false
		}
	}
	if build = build || buildable && !pull && local.ID == ""; build && options.BeforeBases {
		return "", nil
	} else if build {
		if options.Building != nil {
			options.Building()
		}
		err := d.Build(ctx, project, service, BuildOptions{Env: options.Env, Images: options.Images, Progress: options.Progress, OnePlatform: true})
		if err != nil {
			return "", err
		}
	}
	if pull || build {
		local, err = d.localImage(ctx, service.Image, "")
	}
	if err == nil && local.ID == "" {
		err = &stack.Failure{
			Reason: fmt.Sprintf("no such image: %s is not on the engine, and may be neither pulled nor built", service.Image),
			Next:   "pull or build it, or change pull_policy, --pull or --no-build",
		}
	}
	return local.ID, err
}

// lacksDockerfile reports whether a build's sources are not here, as on a server that has only the Compose file.
func lacksDockerfile(build *types.BuildConfig) bool {
	if build.DockerfileInline != "" || !filepath.IsAbs(build.Context) {
		return false
	}
	_, err := os.Stat(dockerfileOf(build))
	return errors.Is(err, fs.ErrNotExist)
}

// pullCompanions fetches the images that the hooks and image mounts of some services need.
func (d *Driver) pullCompanions(ctx context.Context, services []*stack.Service, options target.ImageOptions) error {
	type companion struct{ image, platform string }
	pulled := map[companion]bool{}
	for _, service := range services {
		var companions []companion
		for _, hook := range service.Compose.PreStart {
			companions = append(companions, companion{hook.Image, hook.Platform})
		}
		for _, source := range service.ImageMounts() {
			companions = append(companions, companion{image: source})
		}
		policy := cmp.Or(options.Pull, service.Compose.PullPolicy)
		for _, c := range companions {
			if c.image == "" || c.image == service.Image || pulled[c] || policy == types.PullPolicyNever || options.Wanted.BuilderOf(c.image, "") != nil {
				continue
			}
			local, err := d.localImage(ctx, c.image, c.platform)
			if err == nil && (local.ID == "" || policy == types.PullPolicyAlways) {
				pulled[c], err = true, d.Pull(ctx, c.image, c.platform, options.Env, options.Progress)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// localImage returns the zero value where the engine has no such image for the platform.
func (d *Driver) localImage(ctx context.Context, name, platform string) (client.ImageInspectResult, error) {
	image, err := d.findImage(ctx, name)
	if err != nil || image.ID == "" || platform == "" {
		return image, err
	}
	wanted, err := platforms.Parse(platform)
	if err != nil || platforms.NewMatcher(wanted).Match(platformOf(image)) {
		return image, err
	}
	// With the containerd store, one id covers all of an image's platforms.
	if !d.olderThan("1.49") {
		if part, err := d.inspectImage(ctx, image.ID, client.ImageInspectWithPlatform(&wanted)); err == nil && part.ID != "" && image.Descriptor != nil {
			return image, nil
		}
	}
	return client.ImageInspectResult{}, nil
}

// HasImage reports whether the engine has an image.
func (d *Driver) HasImage(ctx context.Context, name, platform string) (bool, error) {
	image, err := d.localImage(ctx, name, platform)
	return image.ID != "", err
}

// Pull fetches an image with the user's credentials.
func (d *Driver) Pull(ctx context.Context, image, platform string, env proc.Env, progress target.Progress) error {
	auth, err := d.registryAuth(ctx, image, env)
	if err != nil {
		return err
	}
	options := client.ImagePullOptions{RegistryAuth: auth}
	if platform != "" {
		parsed, err := platforms.Parse(platform)
		if err != nil {
			return err
		}
		options.Platforms = []ocispec.Platform{parsed}
	}
	progress("pulling " + image)
	response, err := d.api().ImagePull(ctx, image, options)
	if err == nil {
		err = followTransfer(response.JSONMessages(ctx), "pulling "+image, progress)
	}
	return transferFailure(ctx, "pull", image, err)
}

// RemoteDigest asks the registry what an image's tag stands for.
func (d *Driver) RemoteDigest(ctx context.Context, image string, env proc.Env) (string, error) {
	auth, err := d.registryAuth(ctx, image, env)
	if err != nil {
		return "", err
	}
	found, err := d.api().DistributionInspect(ctx, image, client.DistributionInspectOptions{EncodedRegistryAuth: auth})
	return found.Descriptor.Digest.String(), transferFailure(ctx, "look up", image, err)
}

// CheckRemote fails if an image's registry cannot be reached or lacks it. Podman cannot be asked, so there it passes.
func (d *Driver) CheckRemote(ctx context.Context, image string, env proc.Env) error {
	if d.onPodman() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	_, err := d.RemoteDigest(ctx, image, env)
	return err
}

func transferFailure(ctx context.Context, verb, image string, err error) error {
	if err == nil || ctx.Err() != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	failure := &stack.Failure{Reason: fmt.Sprintf("cannot %s the image %s: %s", verb, image, text.OneLine(plain(err).Error())), Next: "check the image's name and tag, and that its registry can be reached"}
	if message := strings.ToLower(err.Error()); cerrdefs.IsUnauthorized(err) || strings.Contains(message, "denied") || strings.Contains(message, "auth") {
		failure.Next = "check the image's name; if it is private, run `docker login`"
	}
	return failure
}

// followTransfer sums the engine's messages about single layers into one line, a few times a second.
func followTransfer(messages iter.Seq2[jsonstream.Message, error], title string, progress target.Progress) error {
	layers := map[string]jsonstream.Progress{}
	var reported time.Time
	for message, err := range messages {
		switch {
		case err != nil:
			return err
		case message.Error != nil:
			return errors.New(message.Error.Message)
		case message.Progress != nil && (message.Status == "Downloading" || message.Status == "Pushing"):
			layers[message.ID] = *message.Progress
		case message.Status == "Download complete" || message.Status == "Pushed":
			layers[message.ID] = jsonstream.Progress{Current: layers[message.ID].Total, Total: layers[message.ID].Total}
		default:
			continue
		}
		var current, total int64
		for _, layer := range layers {
			current, total = current+layer.Current, total+max(layer.Total, layer.Current)
		}
		if total > 0 && time.Since(reported) > 250*time.Millisecond {
			reported = time.Now()
			progress(fmt.Sprintf("%s: %s of %s", title, units.HumanSizeWithPrecision(float64(current), 3), units.HumanSizeWithPrecision(float64(total), 3)))
		}
	}
	return nil
}
