package docker

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"io"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// archiveManifest lists the images of an archive in Docker's own format.
const archiveManifest = "manifest.json"

type archivedImage struct {
	Config           string
	RepoTags, Layers []string
}

// imageArchive writes what `docker load` reads. It does nothing after its first error, which close returns.
type imageArchive struct {
	out     *tar.Writer
	written map[string]bool
	err     error
}

func newImageArchive(out io.Writer) *imageArchive {
	return &imageArchive{out: tar.NewWriter(out), written: map[string]bool{}}
}

func (a *imageArchive) close() error { return cmp.Or(a.err, a.out.Close()) }

func (a *imageArchive) add(name string, size int64, content io.ReaderAt) {
	if a.err != nil || a.written[name] {
		return
	}
	a.written[name] = true
	if a.err = a.out.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o444}); a.err == nil {
		_, a.err = io.Copy(a.out, io.NewSectionReader(content, 0, size))
	}
}

func (a *imageArchive) addBytes(name string, content []byte) {
	a.add(name, int64(len(content)), bytes.NewReader(content))
}

func (a *imageArchive) encode(value any) []byte {
	content, err := json.Marshal(value)
	a.err = cmp.Or(a.err, err)
	return content
}

// addLayout adds the files that make the archive an OCI layout of one image, and returns the digest of its manifest.
func (a *imageArchive) addLayout(name string, config []byte, layers []Blob) digest.Digest {
	version := specs.Versioned{SchemaVersion: 2}
	manifest := ocispec.Manifest{
		Versioned: version, MediaType: ocispec.MediaTypeImageManifest, Layers: []ocispec.Descriptor{},
		Config: describeBytes(ocispec.MediaTypeImageConfig, config),
	}
	for _, layer := range layers {
		manifest.Layers = append(manifest.Layers, ocispec.Descriptor{MediaType: layer.MediaType, Digest: layer.Digest, Size: layer.Size})
	}
	encoded := a.encode(manifest)
	top := describeBytes(manifest.MediaType, encoded)
	if name != "" {
		top.Annotations = map[string]string{"io.containerd.image.name": name}
	}
	a.addBytes(blobPath(top.Digest), encoded)
	a.addBytes(ocispec.ImageIndexFile, a.encode(ocispec.Index{Versioned: version, Manifests: []ocispec.Descriptor{top}}))
	a.addBytes(ocispec.ImageLayoutFile, a.encode(ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion}))
	return top.Digest
}

func describeBytes(mediaType string, content []byte) ocispec.Descriptor {
	return ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))}
}
