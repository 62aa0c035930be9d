package cli

import (
	"context"
	"fmt"
	"os"

	"tutti/internal/intent"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/image"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/target/local/docker"
)

// pusher sends built images to where the chosen target takes them from.
type pusher struct{ settings stack.Target }

func (a *app) pusherFor(p *intent.Project, pushes bool) (pusher, error) {
	settings, err := a.reader().Settings(p.Loaded)
	if err == nil && pushes && settings.Type.OnCluster() && settings.Registry == "" {
		err = stack.Invalidf("the target %s has no registry to push to; set %s, as in registry.example.com/team", settings.Name, settings.Field("registry"))
	}
	return pusher{settings}, err
}

// wants leaves out an image with no name, unless the target gives it one.
func (p pusher) wants(s *stack.Service) bool {
	return s.Compose.Build != nil && (s.Compose.Image != "" || p.settings.Type.OnCluster())
}

// push returns what the image has been pushed as.
func (p pusher) push(ctx context.Context, engine *docker.Driver, service *stack.Service, progress func(string)) (string, error) {
	if !p.settings.Type.OnCluster() {
		for _, name := range append([]string{service.Image}, service.Compose.Build.Tags...) {
			if err := engine.Push(ctx, name, os.Environ(), progress); err != nil {
				return "", err
			}
		}
		return service.Image, nil
	}
	id, err := engine.ImageID(ctx, service.Image)
	if err != nil {
		return "", err
	} else if id == "" {
		return "", &stack.Failure{Reason: fmt.Sprintf("no such image: %s has not been built", service.Image), Next: "build and push at once, with `tutti build --push --target " + p.settings.Name + "`"}
	}
	return image.Push(ctx, engine, id, manifest.PushName(p.settings, service.Image), target.ImageOptions{Env: os.Environ(), Progress: progress})
}
