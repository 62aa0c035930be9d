// Package image gets a service's build to where a cluster can pull it, and tells whether that has to be done again.
package image

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/distribution/reference"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// localRepository names the last image that was built for a cluster, for each service. That keeps its layers in
// the build cache, and leaves the service's own name to the stack on this machine.
const localRepository = "tutti-published"

// Publish builds a service's image, pushes it as name, and returns it as REPOSITORY@DIGEST. With NoBuild it
// pushes the image that the engine has under the service's name.
func Publish(ctx context.Context, connection target.Connection, project stack.Project, service *stack.Service, name string, options target.ImageOptions) (string, error) {
	engine, err := docker.New(connection, project.Name, nil)
	if err != nil {
		return "", err
	}
	defer engine.Close()
	if err := engine.Ping(ctx); err != nil {
		return "", err
	}
	var id string
	if options.NoBuild {
		if id, err = engine.ImageID(ctx, service.Image); err == nil && id == "" {
			err = &stack.Failure{
				Reason: fmt.Sprintf("no such image: %s is not on the engine, and may not be built", service.Image),
				Next:   "tutti build " + service.Name + ", or leave out --no-build",
			}
		}
	} else {
		id, err = build(ctx, engine, project, service, options)
	}
	if err != nil {
		return "", err
	}
	return Push(ctx, engine, id, name, options)
}

// build returns the image's id.
func build(ctx context.Context, engine *docker.Driver, project stack.Project, service *stack.Service, options target.ImageOptions) (string, error) {
	// No other build of the service, as from another checkout, can take this name before it is read.
	own := localRepository + ":building." + strings.ToLower(rand.Text())
	defer func() { _ = engine.Untag(context.WithoutCancel(ctx), own) }() // a name that stays does no harm
	err := engine.Build(ctx, project, service, docker.BuildOptions{
		Tag: own, OnePlatform: service.Compose.Platform != "", Images: options.Images, Env: options.Env, Progress: options.Progress,
	})
	if err != nil {
		return "", err
	}
	id, err := engine.ImageID(ctx, own)
	if err != nil || id == "" {
		return "", cmp.Or[error](err, errors.New("the builder kept the image of "+service.Name+" from the Docker engine"))
	}
	tag, settings := project.Name+"."+service.Name, service.Compose.Build
	if settings.Provenance+settings.SBOM == "" {
		return id, engine.Tag(ctx, id, localRepository+":"+tag[:min(len(tag), 128)])
	}
	// An attestation carries a time, and a new digest restarts pods. So the last image with such attestations is pushed
	// again while its content is the same.
	asked := stack.DigestOf(append([]string{settings.Provenance, settings.SBOM}, settings.Platforms...))
	last := localRepository + ":" + tag[:min(len(tag), 119)] + "." + asked[len(asked)-8:]
	if earlier, err := sameAs(ctx, engine, last, id, service); earlier != "" || err != nil {
		return earlier, err
	}
	return id, engine.Tag(ctx, id, last)
}

// sameAs returns the id behind a name if, on each of a service's platforms, that has the content of the image id.
func sameAs(ctx context.Context, engine *docker.Driver, name, id string, service *stack.Service) (string, error) {
	earlier, err := engine.ImageID(ctx, name)
	if err != nil || earlier == "" {
		return "", err
	}
	platforms := service.Compose.Build.Platforms
	if len(platforms) == 0 || service.Compose.Platform != "" {
		platforms = []string{service.Compose.Platform}
	}
	for _, platform := range platforms {
		if same, err := engine.SameImage(ctx, earlier, id, platform); !same {
			return "", err
		}
	}
	return earlier, nil
}

// Push sends the image with an id to a registry as name, and returns it as REPOSITORY@DIGEST. It also gets a tag
// that no later push takes, since many registries sweep up untagged images, which a rollback may need.
func Push(ctx context.Context, engine *docker.Driver, id, name string, options target.ImageOptions) (string, error) {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return "", stack.Invalidf("%q is no image name (%v); check the target's registry", name, err)
	}
	repository := reference.FamiliarName(named)
	digest, err := engine.PushAs(ctx, id, name, options.Env, options.Progress)
	if err != nil {
		return "", err
	}
	// Only this push counts: another process can take the first name between its tagging and its push.
	digest, err = engine.PushAs(ctx, id, repository+":tutti-"+stack.ShortID(digest), options.Env, options.Progress)
	if err != nil {
		return "", err
	}
	return repository + "@" + digest, nil
}
