package images

import (
	"context"
	"slices"

	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
)

// BuildOptions are the flags of `build`.
type BuildOptions = docker.BuildOptions

// Build builds the images that have a `build` section. With push, it then pushes those that this wants, but
// not the ones that are only bases of the named services.
func Build(wanted *stack.Stack, named []string, options BuildOptions, push *Work) Work {
	options.Images = map[string]string{}
	for name, service := range wanted.Services {
		options.Images[name] = service.Image
	}
	return Work{
		Builds: true,
		wants:  func(s *stack.Service) bool { return s.Compose.Build != nil },
		basesOf: func(s *stack.Service) (images []string) {
			for _, base := range s.Bases() {
				images = append(images, stack.ImageName(options.Images[base]))
			}
			return images
		},
		do: func(ctx context.Context, engine *docker.Driver, service *stack.Service, progress func(string)) (string, error) {
			if built, asked := service.Compose.Build.Platforms, service.Compose.Platform; asked != "" && len(built) > 0 && !slices.Contains(built, asked) {
				return "", &stack.Failure{Reason: "build.platforms lacks " + asked + ", which DOCKER_DEFAULT_PLATFORM asks for", Next: "add it, or set platform"}
			}
			own := options
			own.Progress, own.Hint = progress, "tutti --progress plain build "+service.Name
			if err := engine.Build(ctx, wanted.Project, service, own); err != nil || push == nil || !push.wants(service) || !slices.Contains(named, service.Name) {
				return "built " + service.Image, err
			}
			pushed, err := push.do(ctx, engine, service, progress)
			return "built and " + pushed, err
		},
	}
}
