package docker

import (
	"context"
	"maps"
	"slices"

	"github.com/moby/moby/client"

	"tutti/internal/target"
)

// Examination is what an engine says of itself.
type Examination struct {
	Version, API string
	// Old is set for one before 20.10, the oldest that tutti is tested on.
	Old bool
	// CanRelay is set where its containers can reach host processes.
	CanRelay bool
}

// Examine asks an engine about itself.
func Examine(ctx context.Context, connection target.Connection) (Examination, error) {
	d, err := New(connection, "", nil)
	if err != nil {
		return Examination{}, err
	}
	defer d.Close()
	if err := d.Ping(ctx); err != nil {
		return Examination{}, err
	}
	version, err := d.api.ServerVersion(ctx, client.ServerVersionOptions{})
	if err != nil {
		return Examination{}, plain(err)
	}
	canRelay, err := d.CanRelay(ctx)
	return Examination{Version: version.Version, API: d.api.ClientVersion(), Old: d.olderThan("1.41"), CanRelay: canRelay}, err
}

// CredentialHelpers lists the programs that the user's config.json names.
func CredentialHelpers(configDir string) (programs []string, err error) {
	config, err := loadConfig(configDir)
	for _, helper := range append(slices.Collect(maps.Values(config.CredentialHelpers)), config.CredentialsStore) {
		if helper != "" {
			programs = append(programs, "docker-credential-"+helper)
		}
	}
	slices.Sort(programs)
	return slices.Compact(programs), err
}
