package docker

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"

	"github.com/distribution/reference"
	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	clitypes "github.com/docker/cli/cli/config/types"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/registry"

	"tutti/internal/host/proc"
	"tutti/internal/text"
)

// hubKey is the name that `docker login` files Docker Hub's credentials under.
const hubKey = "https://index.docker.io/v1/"

// keychain looks credentials up with the environment of the command that asked, not the daemon's: a helper
// needs that session's path and keyring.
type keychain struct {
	config *configfile.ConfigFile
	env    proc.Env
}

// registryAuth returns the encoded credentials for an image's registry, or "" if there are none.
func (d *Driver) registryAuth(ctx context.Context, image string, env proc.Env) (string, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return "", fmt.Errorf("%q is no image name: %w", image, err)
	}
	key := reference.Domain(named)
	if key == "docker.io" {
		key = hubKey
	}
	config, err := dockerconfig.Load(d.connection.ConfigDir)
	if err != nil {
		return "", err
	}
	auth, err := keychain{config, env}.get(ctx, key)
	if err != nil {
		return "", err
	}
	return authconfig.Encode(registry.AuthConfig{
		Username: auth.Username, Password: auth.Password, ServerAddress: key,
		IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken,
	})
}

func (k keychain) get(ctx context.Context, key string) (clitypes.AuthConfig, error) {
	if inline := k.env.Get("DOCKER_AUTH_CONFIG"); inline != "" {
		config := configfile.New("")
		if config.LoadFromReader(strings.NewReader(inline)) != nil {
			return clitypes.AuthConfig{}, errors.New("DOCKER_AUTH_CONFIG is not a Docker configuration in JSON")
		}
		if auth, ok := config.AuthConfigs[key]; ok {
			return auth, nil
		}
	}
	helper := cmp.Or(k.config.CredentialHelpers[key], k.config.CredentialsStore)
	if helper == "" {
		return credentials.NewFileStore(k.config).Get(key)
	}
	var stored struct{ Username, Secret string }
	if err := k.ask(ctx, helper, "get", key, &stored); err != nil {
		return clitypes.AuthConfig{}, err
	}
	if stored.Username == "<token>" {
		return clitypes.AuthConfig{IdentityToken: stored.Secret}, nil
	}
	return clitypes.AuthConfig{Username: stored.Username, Password: stored.Secret}, nil
}

// ask speaks Docker's credential helper protocol. It leaves answer as it is if the helper knows nothing.
func (k keychain) ask(ctx context.Context, helper, verb, input string, answer any) error {
	program := "docker-credential-" + helper
	path, err := k.env.LookPath(program, "/")
	if err != nil {
		return fmt.Errorf("%s names the credential helper %s: %w", k.config.Filename, helper, err)
	}
	command := exec.CommandContext(ctx, path, verb)
	command.Env, command.Stdin = k.env, strings.NewReader(input)
	out, err := command.Output()
	switch {
	case err == nil:
		return json.Unmarshal(out, answer)
	case bytes.Contains(out, []byte("credentials not found")):
		return nil
	}
	return fmt.Errorf("%s failed (%w): %s", program, err, text.OneLine(string(out)))
}

// exportCredentials writes a config.json that holds all the user's credentials, for `use_api_socket`.
func (d *Driver) exportCredentials(ctx context.Context, env proc.Env) (string, error) {
	config, err := dockerconfig.Load(d.connection.ConfigDir)
	if err != nil {
		return "", err
	}
	k := keychain{config, env}
	keys := map[string]string{}
	if k.config.CredentialsStore != "" {
		if err := k.ask(ctx, k.config.CredentialsStore, "list", "", &keys); err != nil {
			return "", err
		}
	}
	maps.Copy(keys, k.config.CredentialHelpers)
	for key := range k.config.AuthConfigs {
		keys[key] = ""
	}
	exported := configfile.New("")
	for key := range keys {
		auth, err := k.get(ctx, key)
		if err != nil {
			return "", err
		}
		exported.AuthConfigs[key] = auth
	}
	var out strings.Builder
	err = exported.SaveToWriter(&out)
	return out.String(), err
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
