package images

import (
	"context"
	"fmt"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/image"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/target/local/docker"
)

// Push sends built images to where a target takes them from. An image with no name is left out, unless the target gives
// it one.
func Push(settings stack.Target, env proc.Env) (Work, error) {
	if settings.Type.OnCluster() && settings.Registry == "" {
		return Work{}, stack.Invalidf("the target %s has no registry to push to; set %s, as in registry.example.com/team", settings.Name, settings.Field("registry"))
	}
	return Work{
		wants: func(s *stack.Service) bool {
			return s.Compose.Build != nil && (s.Compose.Image != "" || settings.Type.OnCluster())
		},
		do: func(ctx context.Context, engine *docker.Driver, s *stack.Service, progress func(string)) (string, error) {
			name, err := push(ctx, engine, s, settings, target.ImageOptions{Env: env, Progress: progress})
			return "pushed " + name, err
		},
	}, nil
}

// push returns what the image has been pushed as.
func push(ctx context.Context, engine *docker.Driver, service *stack.Service, settings stack.Target, options target.ImageOptions) (string, error) {
	if !settings.Type.OnCluster() {
		for _, name := range append([]string{service.Image}, service.Compose.Build.Tags...) {
			if _, err := engine.Push(ctx, name, options.Env, options.Progress); err != nil {
				return "", err
			}
		}
		return service.Image, nil
	}
	id, err := engine.ImageID(ctx, service.Image)
	if err != nil {
		return "", err
	} else if id == "" {
		return "", &stack.Failure{Reason: fmt.Sprintf("no such image: %s has not been built", service.Image), Next: "build and push at once, with `tutti build --push --target " + settings.Name + "`"}
	}
	return image.Push(ctx, engine, id, manifest.PushName(settings, service.Image), options)
}
