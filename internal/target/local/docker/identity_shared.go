package docker

import (
	"context"
	"sync"
	"time"
)

// nameLasts is about as long as a create may queue in the engine, after its image's name has been looked up.
const nameLasts = 500 * time.Millisecond

// sharedNameFor is nameFor once for all the containers that are made from an image at the same time. On the containerd
// store each inspection of an image costs a good part of what creating the container does.
func (d *Driver) sharedNameFor(ctx context.Context, name, id, platform string) (_, digest string, _ error) {
	key := [...]string{name, id, platform}
	lookUp, _ := d.link.names.LoadOrStore(key, sync.OnceValues(func() (found [2]string, err error) {
		if found[0], found[1], err = d.nameFor(ctx, name, id, platform); err != nil {
			d.link.names.Delete(key)
		} else {
			time.AfterFunc(nameLasts, func() { d.link.names.Delete(key) })
		}
		return found, err
	}))
	found, err := lookUp.(func() ([2]string, error))()
	return found[0], found[1], err
}
