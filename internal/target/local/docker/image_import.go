package docker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/moby/moby/client"
	"github.com/moby/moby/client/pkg/jsonmessage"
	"github.com/opencontainers/go-digest"
)

// ReusesLayersAnywhere reports whether an import may leave out a layer of this image wherever it comes in the new one.
// Docker's classic store knows a layer only on top of the same lower ones.
func (d *Driver) ReusesLayersAnywhere(image ImageContent) bool {
	return image.Manifest != nil || d.onPodman()
}

// ImportImage loads an image under a name. The engine must have the layers that come without content: the containerd store
// finds them by their descriptors, and the others by the digests in config.
func (d *Driver) ImportImage(ctx context.Context, name string, config []byte, layers []Blob) error {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return err
	}
	if err := d.pingOnce(ctx); err != nil {
		return err
	}
	in, out := io.Pipe()
	defer in.Close()
	go func() { out.CloseWithError(d.writeImage(out, named.String(), config, layers)) }()

	var said bytes.Buffer
	report, err := d.api().ImageLoad(ctx, in, client.ImageLoadWithQuiet(true))
	if err == nil {
		defer report.Close()
		err = jsonmessage.DisplayStream(report, &said)
	}
	// The containerd store keeps an image that it cannot unpack, as on a full disk, and only mentions that.
	if _, cause, failed := strings.Cut(said.String(), "Error unpacking image "); failed {
		err = errors.Join(errors.New("cannot unpack "+strings.TrimSpace(cause)), d.Untag(ctx, name))
	}
	return plain(err)
}

// writeImage writes an archive in Docker's format, which is also an OCI layout where the containerd store may read it.
func (d *Driver) writeImage(out io.Writer, name string, config []byte, layers []Blob) error {
	archive := newImageArchive(out)
	image := archivedImage{Config: blobPath(digest.FromBytes(config)), RepoTags: []string{name}}
	archive.addBytes(image.Config, config)
	for i, layer := range layers {
		file := blobPath(layer.Digest)
		if layer.Content != nil {
			archive.add(file, layer.Size, layer.Content)
		} else if file = fmt.Sprintf("absent-%d.tar", i); d.onPodman() { // which wants a file, but does not read it
			archive.addBytes(file, nil)
		}
		image.Layers = append(image.Layers, file)
	}
	archive.addBytes(archiveManifest, archive.encode([]archivedImage{image}))
	// Podman would prefer the layout, and drop the health check of an image in that format.
	if !d.onPodman() && !slices.ContainsFunc(layers, func(layer Blob) bool { return layer.Digest == "" }) {
		archive.addLayout(name, config, layers)
	}
	return archive.close()
}
