package docker

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/parallel"
)

func driverOfTheEngine(t *testing.T) *Driver {
	t.Helper()
	connection, err := Resolve("", os.Environ())
	if err != nil {
		t.Fatal(err)
	}
	d, err := New(connection, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	if err := d.ping(t.Context()); err != nil {
		if os.Getenv("TUTTI_TEST_NO_SKIP") != "" {
			t.Fatal("needs a Docker engine: ", err)
		}
		t.Skip("needs a Docker engine")
	}
	return d
}

// Each driver stands for a daemon that starts the first relay of an engine.
func TestEngineTakesTheEmptyImageFromManyAtOnce(t *testing.T) {
	drivers := make([]*Driver, 8)
	for i := range drivers {
		drivers[i] = driverOfTheEngine(t)
	}
	for range 3 {
		name := fmt.Sprint("tutti-test-empty:", time.Now().UnixNano())
		ids := make([]string, len(drivers))
		err := parallel.Range(len(drivers), func(i int) error {
			ctx, d := t.Context(), drivers[i]
			if err := d.ensureEmptyImage(ctx, name); err != nil {
				return err
			}
			created, err := d.api().ContainerCreate(ctx, client.ContainerCreateOptions{Config: &container.Config{Image: name, Cmd: []string{"/none"}}})
			if err != nil {
				return err
			}
			found, err := d.api().ContainerInspect(ctx, created.ID, client.ContainerInspectOptions{})
			if err != nil {
				return err
			}
			ids[i] = found.Container.Image
			return d.remove(ctx, created.ID, false)
		})
		if err != nil {
			t.Error(err)
		} else if ids = slices.Compact(ids); len(ids) != 1 {
			t.Errorf("the containers have several images, of which all but one are left without a name: %q", ids)
		}
		if err := drivers[0].Untag(context.Background(), name); err != nil {
			t.Error(err)
		}
	}
}
