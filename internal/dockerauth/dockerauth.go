// Package dockerauth finds the credentials that `docker login` has stored.
package dockerauth

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	"github.com/docker/cli/cli/config/credentials"
	clitypes "github.com/docker/cli/cli/config/types"

	"tutti/internal/host/proc"
	"tutti/internal/text"
)

// Variable holds a config.json whose credentials come before the stored ones.
const Variable = "DOCKER_AUTH_CONFIG"

// ConfigDir is the folder of a user's config.json.
func ConfigDir(env proc.Env) string {
	return cmp.Or(env.Get("DOCKER_CONFIG"), filepath.Join(env.Get("HOME"), ".docker"))
}

// KeyOf is the name that a registry's credentials are filed under.
func KeyOf(registry string) string {
	if registry == "docker.io" || registry == "index.docker.io" {
		return "https://index.docker.io/v1/"
	}
	return registry
}

// Keychain looks credentials up with the environment of the command that asked, not the daemon's: a helper
// needs that session's path and keyring.
type Keychain struct {
	config *configfile.ConfigFile
	env    proc.Env
}

// Open reads the config.json of a folder, which need not have one.
func Open(configDir string, env proc.Env) (Keychain, error) {
	config, err := dockerconfig.Load(configDir)
	return Keychain{config, env}, err
}

// Get returns the credentials under a key, which are empty if there are none.
func (k Keychain) Get(ctx context.Context, key string) (clitypes.AuthConfig, error) {
	if inline := k.env.Get(Variable); inline != "" {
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
func (k Keychain) ask(ctx context.Context, helper, verb, input string, answer any) error {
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

// Export writes a config.json that holds all the credentials.
func (k Keychain) Export(ctx context.Context) (string, error) {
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
	exported, err := k.ExportOnly(ctx, slices.Collect(maps.Keys(keys)))
	return cmp.Or(exported, `{"auths": {}}`), err
}

// ExportOnly writes a config.json that holds the credentials under some keys, or returns "" if there are none.
func (k Keychain) ExportOnly(ctx context.Context, keys []string) (string, error) {
	exported := configfile.New("")
	for _, key := range keys {
		auth, err := k.Get(ctx, key)
		if err != nil {
			return "", err
		}
		if auth.Username+auth.IdentityToken+auth.RegistryToken != "" {
			exported.AuthConfigs[key] = auth
		}
	}
	if len(exported.AuthConfigs) == 0 {
		return "", nil
	}
	var out strings.Builder
	err := exported.SaveToWriter(&out)
	return out.String(), err
}
