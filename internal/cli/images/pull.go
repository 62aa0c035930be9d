package images

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
)

// Pull pulls by a policy, or else by each service's own. env has the user's registry credentials.
func Pull(policy string, skipBuildable bool, env proc.Env) Work {
	return Work{
		wants: func(s *stack.Service) bool {
			never := slices.Contains([]string{types.PullPolicyNever, types.PullPolicyBuild}, cmp.Or(policy, s.Compose.PullPolicy))
			return s.Compose.Image != "" && !never && (!skipBuildable || s.Compose.Build == nil)
		},
		do: func(ctx context.Context, engine *docker.Driver, s *stack.Service, progress func(string)) (string, error) {
			if !s.MayPull(true) {
				return s.Image + " is built by the file, and is not pulled", nil
			}
			if policy == types.PullPolicyMissing || policy == "" && s.Compose.PullPolicy == types.PullPolicyMissing && !floats(s.Image) {
				if there, err := engine.HasImage(ctx, s.Image, s.Compose.Platform); there || err != nil {
					return s.Image + " is already there", err
				}
			}
			err := engine.Pull(ctx, s.Image, s.Compose.Platform, env, progress)
			if err != nil && s.Compose.Build != nil && ctx.Err() == nil {
				return s.Image + " is not in a registry, and has to be built", nil
			}
			return "pulled " + s.Image, err
		},
	}
}

// ForPull makes each service of a stack say all that decides whether its image is pulled. One that only runs what another
// builds counts as building it.
func ForPull(wanted *stack.Stack) {
	addHooks(wanted)
	builders := map[*stack.Service]*stack.Service{}
	for _, s := range wanted.Services {
		if builder := wanted.BuilderOf(s.Image, s.Compose.Platform); builder != nil && s.Compose.Build == nil {
			builders[s] = builder
		}
	}
	for s, builder := range builders {
		s.Compose.Build, s.Compose.PullPolicy = new(types.BuildConfig), cmp.Or(s.Compose.PullPolicy, builder.Compose.PullPolicy)
	}
}

// addHooks lists each pre_start hook that has an image of its own as a service, so that it is pulled too.
func addHooks(wanted *stack.Stack) {
	for _, name := range wanted.Names() {
		owner := wanted.Services[name]
		for i, hook := range owner.Compose.PreStart {
			if hook.Image != "" && hook.Image != owner.Image {
				service := &stack.Service{Name: fmt.Sprintf("%s.pre_start.%d", name, i), Image: hook.Image}
				service.Compose.Image, service.Compose.Platform = hook.Image, hook.Platform
				if owner.Compose.PullPolicy != types.PullPolicyBuild { // a hook's image cannot be built
					service.Compose.PullPolicy = owner.Compose.PullPolicy
				}
				wanted.Services[service.Name] = service
			}
		}
	}
}

// floats reports whether an image's tag is latest, which `pull` refreshes even under the policy missing.
func floats(image string) bool {
	name := image[strings.LastIndex(image, "/")+1:]
	return !strings.ContainsAny(name, ":@") || strings.HasSuffix(name, ":latest")
}
