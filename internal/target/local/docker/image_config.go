package docker

import (
	"context"

	"github.com/moby/moby/api/pkg/authconfig"

	"tutti/internal/host/proc"
	"tutti/internal/imageconfig"
)

// ImageConfig returns false if the engine does not have the image.
func (d *Driver) ImageConfig(ctx context.Context, name string) (imageconfig.Config, bool) {
	image, err := d.localImage(ctx, name, "")
	if err != nil || image.Config == nil {
		return imageconfig.Config{}, false
	}
	return imageconfig.New(image.Config.Volumes, image.Config.User, image.Config.Entrypoint, image.Config.Cmd), true
}

// Login returns the user's credentials for an image's registry. It does not call the engine.
func (d *Driver) Login(ctx context.Context, image string, env proc.Env) (imageconfig.Login, error) {
	encoded, err := d.registryAuth(ctx, image, env)
	if err != nil {
		return imageconfig.Login{}, err
	}
	auth, err := authconfig.Decode(encoded)
	return imageconfig.Login{Username: auth.Username, Password: auth.Password, IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken}, err
}
