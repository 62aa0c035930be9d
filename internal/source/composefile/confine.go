package composefile

import (
	"cmp"
	"encoding/hex"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// confine refuses the paths that the loader hands on without reading them, and gives the instance its own names.
func (l *Loaded) confine() error {
	s := l.options.sandbox
	if s == nil {
		return nil
	}
	var first error
	check := func(at path, file string) {
		if _, err := s.onDisk(file); first == nil && file != "" && errors.Is(err, errOutside) {
			first = l.origins.errorf(at, "%s: %v", shortPath(file), err)
		}
	}
	for name, config := range sorted(l.project.Configs) {
		check(path{"configs", name, "file"}, config.File)
	}
	for name, secret := range sorted(l.project.Secrets) {
		check(path{"secrets", name, "file"}, secret.File)
		if secret.Environment != "" {
			// Both are set even if empty: an input may be left out, and a build would fall back on the user's variable.
			value := l.Env[secret.Environment]
			l.Env[secret.Environment], l.Env[s.carrierOf(secret.Environment)] = value, value
		}
	}
	for name, service := range sorted(l.project.Services) {
		if build := service.Build; build != nil {
			at := servicePath(name, "build")
			if !isFetched(build.Context) {
				check(at.to("context"), build.Context)
			}
			if dockerfile := build.Dockerfile; filepath.IsAbs(dockerfile) {
				check(at.to("dockerfile"), dockerfile)
			} else if !isFetched(build.Context) {
				check(at.to("dockerfile"), filepath.Join(build.Context, dockerfile))
			}
			for _, use := range build.Secrets {
				if first == nil {
					first = l.checkBuildSecret(at.to("secrets"), use)
				}
			}
			for key, context := range sorted(build.AdditionalContexts) {
				if !isFetched(context) && !strings.HasPrefix(context, types.ServicePrefix) {
					check(at.to("additional_contexts", entry(key)), context)
				}
			}
		}
		l.project.Services[name] = withoutContainerName(service, stack.Value(s.Target).Type)
	}
	if cmp.Or(stack.Value(s.Target).Type, stack.Local).HasGateway() {
		l.nameOwnImages()
	}
	for key, volume := range l.project.Volumes {
		if !volume.External {
			volume.Name = volumeNameOf(l.identity.Name, key)
			l.project.Volumes[key] = volume
		}
	}
	for key, network := range l.project.Networks {
		if !network.External {
			network.Name = l.identity.Name + "_" + key
			l.project.Networks[key] = network
		}
	}
	return first
}

// nameOwnImages keeps an instance from running what another has built with its own answers. The file's name stays as
// a tag, for a Dockerfile that starts from it.
func (l *Loaded) nameOwnImages() {
	own := map[string]string{}
	for name, service := range sorted(l.project.Services) {
		if service.Build != nil && service.Image != "" {
			own[service.Image] = l.identity.Join(name)
		}
	}
	for name, service := range l.project.Services {
		if own[service.Image] == "" {
			continue
		}
		if service.Build == nil {
			service.Image = own[service.Image]
		} else {
			service.Build.Tags, service.Image = append(service.Build.Tags, service.Image), ""
		}
		if service.PullPolicy != types.PullPolicyBuild { // no registry has that name
			service.PullPolicy = ""
		}
		l.project.Services[name] = service
	}
}

// volumeNameOf keeps the volume db_data of the instance wiki apart from the volume data of wiki_db. No instance has a dot
// in its name.
func volumeNameOf(instance, volume string) string {
	return strings.ReplaceAll(instance, "_", ".") + "_" + volume
}

// carrierOf names the variable that takes a secret to the docker program. An app does not choose that, since PATH
// or LD_PRELOAD would run its code on the host.
func (s *Sandbox) carrierOf(variable string) string {
	if s == nil || variable == "" {
		return variable
	}
	return "TUTTI_BUILD_SECRET_" + hex.EncodeToString([]byte(variable))
}

var secretID = regexp.MustCompile(`^[\w./-]*$`)

// checkBuildSecret refuses what docker would look for among the user's own variables and files.
func (l *Loaded) checkBuildSecret(at path, use types.ServiceSecretConfig) error {
	switch secret, defined := l.project.Secrets[use.Source]; {
	case !secretID.MatchString(use.Source + use.Target):
		return l.origins.errorf(at, "%q could name what is outside the app; use letters, digits, ., - and _", cmp.Or(use.Target, use.Source))
	case defined && secret.File == "" && secret.Environment == "":
		return l.origins.errorf(at, "the secret %s would be read from outside the app; give it a `file` or an `environment`", use.Source)
	}
	return nil
}

// isFetched reports whether a build's context comes from a server.
func isFetched(context string) bool {
	return slices.ContainsFunc([]string{"https://", "http://", "git://", "docker-image://"}, func(scheme string) bool { return strings.HasPrefix(context, scheme) })
}

var dnsLabel = regexp.MustCompile(`^[a-z]([a-z0-9-]*[a-z0-9])?$`)

// withoutContainerName frees the name for other instances, and keeps it for the service's peers where the target can.
func withoutContainerName(service types.ServiceConfig, target stack.TargetType) types.ServiceConfig {
	name := service.ContainerName
	if !cmp.Or(target, stack.Local).HasGateway() && !dnsLabel.MatchString(name) {
		name = ""
	}
	if service.ContainerName = ""; name == "" || name == service.Name || treeAt(service.Extensions[extensionKey], "process") != nil {
		return service
	}
	for key, network := range service.Networks {
		joined := stack.Value(network)
		joined.Aliases = append(joined.Aliases, name)
		service.Networks[key] = &joined
	}
	return service
}
