package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"sync"

	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/client"

	"tutti/internal/host/proc"
	"tutti/internal/target"
)

// Push sends an image to its registry with the user's credentials, and returns its digest there if the engine tells it.
func (d *Driver) Push(ctx context.Context, image string, env proc.Env, progress target.Progress) (digest string, err error) {
	auth, err := d.registryAuth(ctx, image, env)
	if err != nil {
		return "", err
	}
	progress("pushing " + image)
	response, err := d.api().ImagePush(ctx, image, client.ImagePushOptions{RegistryAuth: auth})
	if err == nil {
		err = followTransfer(func(yield func(jsonstream.Message, error) bool) {
			for message, err := range response.JSONMessages(ctx) {
				if found := pushedDigest(message); found != "" {
					digest = found
				}
				if !yield(message, err) {
					return
				}
			}
		}, "pushing "+image, progress)
	}
	return digest, transferFailure(ctx, "push", image, err)
}

var digestLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`: digest: (\w+:[0-9a-f]{32,}) size: `) })

// pushedDigest reads the last words of a push. Not every engine sends them as data.
func pushedDigest(message jsonstream.Message) string {
	var result struct{ Digest string }
	if message.Aux != nil && json.Unmarshal(*message.Aux, &result) == nil {
		return result.Digest
	}
	if match := digestLine().FindStringSubmatch(message.Status); match != nil {
		return match[1]
	}
	return ""
}

// borrowed holds a lock for each name that PushAs has used.
var borrowed sync.Map

// PushAs pushes the image with an id under a name, and returns its digest in the registry. An engine pushes only
// by a name of its own, so the name is borrowed: afterwards it stands for what it did before.
func (d *Driver) PushAs(ctx context.Context, id, name string, env proc.Env, progress target.Progress) (digest string, err error) {
	lock, _ := borrowed.LoadOrStore(name, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()

	owner, err := d.ImageID(ctx, name)
	if err != nil {
		return "", err
	}
	if owner != id {
		if err := d.Tag(ctx, id, name); err != nil {
			return "", err
		}
		defer func() {
			if ctx := context.WithoutCancel(ctx); owner == "" {
				err = cmp.Or(err, d.Untag(ctx, name))
			} else {
				err = cmp.Or(err, d.Tag(ctx, owner, name))
			}
		}()
	}
	if digest, err = d.Push(ctx, name, env, progress); err == nil && digest == "" {
		err = errors.New("the Docker engine pushed " + name + " without telling its digest")
	}
	return digest, err
}

// ImageID returns "" where the engine has no image of that name.
func (d *Driver) ImageID(ctx context.Context, name string) (string, error) {
	image, err := d.localImage(ctx, name, "")
	return image.ID, err
}

// Tag gives an image a further name.
func (d *Driver) Tag(ctx context.Context, image, name string) error {
	return d.change(ctx, func(ctx context.Context) error {
		_, err := d.api().ImageTag(ctx, client.ImageTagOptions{Source: image, Target: name})
		return err
	})
}

// Untag takes a name away. The image goes with its last one.
func (d *Driver) Untag(ctx context.Context, name string) error {
	return d.change(ctx, func(ctx context.Context) error {
		_, err := d.api().ImageRemove(ctx, name, client.ImageRemoveOptions{})
		return ignoreAbsent(err)
	})
}
