package docker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/moby/moby/client/pkg/jsonmessage"
)

// ensureEmptyImage gives the engine an image with no file. Several callers may do so at once, so it is loaded, with the
// same id for all: an import has a new id each time, and takes the name from the one before.
func (d *Driver) ensureEmptyImage(ctx context.Context, tag string) error {
	if there, err := d.HasImage(ctx, tag, ""); there || err != nil {
		return err
	}
	archive, err := emptyImage(tag)
	if err != nil {
		return err
	}
	failure := d.load(ctx, archive)
	// Of two loads at once, the containerd store may refuse the later for finding the name taken.
	if there, err := d.HasImage(ctx, tag, ""); there || err != nil {
		return err
	}
	return cmp.Or(failure, errors.New("the engine did not keep the image "+tag))
}

func emptyImage(tag string) (io.Reader, error) {
	reference, err := name.NewTag(tag)
	if err != nil {
		return nil, err
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	noFiles := make([]byte, 1024) // the end mark of a tar archive
	if image, err = mutate.AppendLayers(image, static.NewLayer(noFiles, types.DockerUncompressedLayer)); err != nil {
		return nil, err
	}
	archive := new(bytes.Buffer)
	return archive, tarball.Write(reference, image, archive)
}

func (d *Driver) load(ctx context.Context, archive io.Reader) error {
	report, err := d.api().ImageLoad(ctx, archive)
	if err != nil {
		return err
	}
	defer report.Close()
	return jsonmessage.DisplayStream(report, io.Discard)
}
