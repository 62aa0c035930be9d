package docker

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/distribution/reference"
	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"

	"tutti/internal/dockerauth"
	"tutti/internal/host/proc"
)

// registryAuth returns the encoded credentials for an image's registry, or "" if there are none.
func (d *Driver) registryAuth(ctx context.Context, image string, env proc.Env) (string, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", fmt.Errorf("%q is no image name: %w", image, err)
	}
	key := dockerauth.KeyOf(reference.Domain(named))
	keychain, err := dockerauth.Open(d.connection.ConfigDir, env)
	if err != nil {
		return "", err
	}
	auth, err := keychain.Get(ctx, key)
	if err != nil {
		return "", err
	}
	return authconfig.Encode(registry.AuthConfig{
		Username: auth.Username, Password: auth.Password, ServerAddress: key,
		IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken,
	})
}

// exportCredentials writes a config.json that holds all the user's credentials, for `use_api_socket`.
func (d *Driver) exportCredentials(ctx context.Context, env proc.Env) (string, error) {
	keychain, err := dockerauth.Open(d.connection.ConfigDir, env)
	if err != nil {
		return "", err
	}
	return keychain.Export(ctx)
}

// CredentialHelpers lists the programs that the user's config.json names.
func CredentialHelpers(configDir string) (programs []string, err error) {
	config, err := dockerconfig.Load(configDir)
	for _, helper := range append(slices.Collect(maps.Values(config.CredentialHelpers)), config.CredentialsStore) {
		if helper != "" {
			programs = append(programs, "docker-credential-"+helper)
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs), err
}
