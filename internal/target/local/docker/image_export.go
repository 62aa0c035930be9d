package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/client"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// An engine exports only whole images, which takes about a second for each 200 MB. But the containerd store keeps
// blobs by digest, and loads a manifest that names blobs which it has already. So an excerpt, an unnamed manifest of
// only the wanted blobs, is loaded, exported and removed again. Unlike a push to a registry on loopback, that also
// works where the engine is in a virtual machine or a network namespace of its own.

// excerptFrom is the size of an image from which two excerpts are faster than an export of all of it.
const excerptFrom = 16 << 20

// maxMetadata bounds a manifest or a configuration.
const maxMetadata = 16 << 20

// Blob is a layer as an engine stores it, compressed or not.
type Blob struct {
	ocispec.Descriptor
	// Content is nil for a layer that is left out.
	Content *io.SectionReader
}

// Export reads parts of one image out of the engine. It is for one goroutine.
type Export struct {
	driver *Driver
	image  ImageContent
	// spool has no name, so that a kill leaves nothing.
	spool *os.File
	// files are the entries of the archives that have been read, by name.
	files    map[string]Blob
	manifest *ocispec.Manifest
	excerpts []string
}

// ExportImage prepares to read an image, by way of a temporary file in dir.
func (d *Driver) ExportImage(image ImageContent, dir string) (*Export, error) {
	spool, err := os.CreateTemp(dir, "export")
	if err != nil {
		return nil, err
	}
	return &Export{driver: d, image: image, spool: spool, files: map[string]Blob{}}, os.Remove(spool.Name())
}

// Release removes the excerpts from the engine. What has been read stays readable.
func (e *Export) Release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	for _, id := range e.excerpts {
		_, _ = e.driver.api().ImageRemove(ctx, id, client.ImageRemoveOptions{}) // one that stays goes with `docker image prune`
	}
	e.excerpts = nil
}

// Close frees what has been read.
func (e *Export) Close() error { return e.spool.Close() }

// Descriptors says how the containerd store keeps each layer. It returns nil on another store, or if it cannot tell.
func (e *Export) Descriptors(ctx context.Context) []ocispec.Descriptor {
	if e.manifest == nil && e.image.Manifest != nil && e.readExcerpt(ctx, *e.image.Manifest) == nil {
		e.parseManifest()
	}
	if e.manifest == nil {
		return nil
	}
	return e.manifest.Layers
}

// Selective reports whether Read takes only the wanted layers from the engine, after a call to Descriptors.
func (e *Export) Selective() bool { return e.image.Manifest != nil && e.image.Size >= excerptFrom }

// Read returns the image's configuration, and its layers. Only the wanted ones are sure to have content.
func (e *Export) Read(ctx context.Context, wanted []digest.Digest) (config []byte, layers []Blob, err error) {
	if e.Selective() && e.Descriptors(ctx) != nil {
		blobs := []ocispec.Descriptor{e.manifest.Config}
		for i, layer := range e.manifest.Layers {
			if slices.Contains(wanted, e.image.DiffIDs[i]) {
				blobs = append(blobs, layer)
			}
		}
		if e.readExcerpt(ctx, blobs...) == nil {
			return e.assemble(wanted)
		}
	}
	// Most engines name an uncompressed layer by its digest, which saves spooling those that are not wanted.
	err = e.readArchive(ctx, e.image.ID, func(name string) bool {
		named := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimSuffix(path.Base(name), ".tar"))
		return slices.Contains(e.image.DiffIDs, named) && !slices.Contains(wanted, named)
	})
	if err != nil {
		return nil, nil, plain(err)
	}
	e.parseManifest()
	return e.assemble(wanted)
}

func blobPath(of digest.Digest) string {
	return path.Join(ocispec.ImageBlobsDir, strings.Replace(of.String(), ":", "/", 1))
}

func (e *Export) parseManifest() {
	var manifest ocispec.Manifest
	if e.image.Manifest == nil {
		return
	}
	if _, err := e.decode(blobPath(e.image.Manifest.Digest), &manifest); err == nil && len(manifest.Layers) == len(e.image.DiffIDs) {
		e.manifest = &manifest
	}
}

func (e *Export) decode(name string, into any) ([]byte, error) {
	file, ok := e.files[name]
	if !ok || file.Size > maxMetadata {
		return nil, fmt.Errorf("the engine's export has no usable %s", name)
	}
	content, err := io.ReadAll(io.NewSectionReader(file.Content, 0, file.Size))
	if err != nil {
		return nil, err
	}
	return content, json.Unmarshal(content, into)
}

// assemble picks the image's parts from the files that have been read.
func (e *Export) assemble(wanted []digest.Digest) (config []byte, layers []Blob, err error) {
	var listed []archivedImage
	if e.manifest != nil {
		listed = append(listed, archivedImage{Config: blobPath(e.manifest.Config.Digest)})
		for _, layer := range e.manifest.Layers {
			listed[0].Layers = append(listed[0].Layers, blobPath(layer.Digest))
		}
	} else if _, err := e.decode(archiveManifest, &listed); err != nil {
		return nil, nil, err
	}
	for _, image := range listed {
		var parsed struct{ RootFS ocispec.RootFS }
		if config, err = e.decode(image.Config, &parsed); err != nil {
			return nil, nil, err
		}
		if !slices.Equal(parsed.RootFS.DiffIDs, e.image.DiffIDs) || len(image.Layers) != len(e.image.DiffIDs) {
			continue
		}
		for i, name := range image.Layers {
			layer, diffID := e.files[path.Clean(name)], e.image.DiffIDs[i]
			switch {
			case layer.Content == nil && slices.Contains(wanted, diffID):
				return nil, nil, fmt.Errorf("the engine cannot export its layer %s; pull its base image and build it again", diffID)
			case e.manifest != nil:
				layer.MediaType = e.manifest.Layers[i].MediaType
			case layer.Digest == diffID:
				layer.MediaType = ocispec.MediaTypeImageLayer
			default:
				layer.MediaType = ocispec.MediaTypeImageLayerGzip
			}
			layers = append(layers, layer)
		}
		return config, layers, nil
	}
	return nil, nil, errors.New("the engine's export has other layers than the image")
}

// readExcerpt reads some blobs of the containerd store.
func (e *Export) readExcerpt(ctx context.Context, blobs ...ocispec.Descriptor) error {
	// The nonce keeps two commands from removing each other's excerpt.
	config := fmt.Appendf(nil, `{"os":"unknown","architecture":"unknown","author":"tutti","comment":%q}`, rand.Text())
	var opaque []Blob // which the engine does not try to unpack
	for _, blob := range blobs {
		opaque = append(opaque, Blob{Descriptor: ocispec.Descriptor{MediaType: "application/octet-stream", Digest: blob.Digest, Size: blob.Size}})
	}
	var buffer bytes.Buffer
	archive := newImageArchive(&buffer)
	archive.addBytes(blobPath(digest.FromBytes(config)), config)
	id := archive.addLayout("", config, opaque).String()
	if err := archive.close(); err != nil {
		return err
	}
	e.excerpts = append(e.excerpts, id)
	if err := e.driver.change(ctx, func(ctx context.Context) error { return e.driver.load(ctx, &buffer) }); err != nil {
		return err
	}
	return e.readArchive(ctx, id, func(string) bool { return false })
}

// readArchive spools the entries of an image's export.
func (e *Export) readArchive(ctx context.Context, id string, skip func(name string) bool) error {
	links := map[string]string{}
	err := e.driver.eachExported(ctx, id, func(header *tar.Header, content io.Reader) error {
		name := path.Clean(header.Name)
		if header.Typeflag == tar.TypeSymlink { // to an earlier layer that is the same
			links[name] = path.Join(path.Dir(name), header.Linkname)
		}
		if _, have := e.files[name]; header.Typeflag != tar.TypeReg || skip(name) || have && name != archiveManifest {
			return nil
		}
		start, err := e.spool.Seek(0, io.SeekEnd)
		if err != nil {
			return err
		}
		sum := digest.SHA256.Digester()
		if _, err := io.Copy(io.MultiWriter(e.spool, sum.Hash()), content); err != nil {
			return err
		}
		e.files[name] = Blob{ocispec.Descriptor{Digest: sum.Digest(), Size: header.Size}, io.NewSectionReader(e.spool, start, header.Size)}
		return nil
	})
	for name, target := range links {
		if file, ok := e.files[target]; ok {
			e.files[name] = file
		}
	}
	return err
}

func (d *Driver) eachExported(ctx context.Context, id string, visit func(*tar.Header, io.Reader) error) error {
	stream, err := d.api().ImageSave(ctx, []string{id})
	if err != nil {
		return err
	}
	defer stream.Close()
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}
