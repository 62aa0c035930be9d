package ship

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"tutti/internal/target/local/docker"
)

const (
	imagesAtOnce = 4
	// eagerBytes is how much of an image's lacking layers is sent without asking whether a cut transfer has left some.
	eagerBytes = 256 << 10
	// searchFrom is how much has to be lacking before the server lists its engine's images, which takes it a while.
	searchFrom = 1 << 20
)

// outgoing is an image on its way.
type outgoing struct {
	*Image
	export *docker.Export
	layers []layer
}

// lacking lists the layers that have to travel.
func (o *outgoing) lacking() (diffIDs []digest.Digest) {
	for _, l := range o.layers {
		if l.Donor == "" {
			diffIDs = append(diffIDs, l.DiffID)
		}
	}
	return diffIDs
}

func (s *Sender) sendImages(ctx context.Context, missing Payload) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(imagesAtOnce)
	for _, image := range missing.Images {
		group.Go(func() error { return s.sendImage(ctx, image) })
	}
	return group.Wait()
}

func (s *Sender) sendImage(ctx context.Context, image *Image) error {
	export, err := s.openExport(image)
	if err != nil {
		return err
	}
	defer export.Close()
	defer export.Release(ctx)
	s.report(Progress{Image: image.Source, Stage: Reading})

	o, claim := &outgoing{Image: image, export: export}, s.travelling.newClaim()
	defer claim.release()
	for taken := false; !taken; {
		if err := s.locateLayers(ctx, o); err != nil {
			return err
		}
		taken = claim.take(ctx, o.lacking())
	}
	if err = s.deliverImage(ctx, o); errors.Is(err, errStale) {
		for i, l := range o.layers {
			o.layers[i] = layer{DiffID: l.DiffID}
		}
		err = s.deliverImage(ctx, o)
	}
	return err
}

func (s *Sender) openExport(image *Image) (*docker.Export, error) {
	engine, err := s.engine.open(s.Engine)
	if err == nil && s.CacheDir != "" {
		err = os.MkdirAll(s.CacheDir, 0o700)
	}
	if err != nil {
		return nil, err
	}
	return engine.ExportImage(image.content, s.CacheDir)
}

// locateLayers asks the server which layers it has, while the laptop's engine finds their sizes if it can.
func (s *Sender) locateLayers(ctx context.Context, o *outgoing) error {
	ask := func(search bool) error {
		o.layers = nil
		err := s.post(ctx, routeLayers, layersQuery{o.content.DiffIDs, search}, nil, &o.layers)
		if err == nil && len(o.layers) != len(o.content.DiffIDs) {
			return errors.New("the server answered for other layers than it was asked about")
		}
		return err
	}
	if !o.export.Selective() {
		return ask(true)
	}
	described := make(chan []ocispec.Descriptor, 1)
	go func() { described <- o.export.Descriptors(ctx) }()
	err := ask(false)
	blobs := <-described
	if err != nil {
		return err
	}
	var lacking int64
	for i, blob := range blobs {
		if o.layers[i].Donor == "" {
			lacking += blob.Size
		}
	}
	if blobs == nil || lacking >= searchFrom {
		return ask(true)
	}
	return nil
}

func (s *Sender) deliverImage(ctx context.Context, o *outgoing) error {
	config, blobs, err := o.export.Read(ctx, o.lacking())
	if err != nil {
		return fmt.Errorf("cannot read the image %s from this machine's engine: %w", o.Source, err)
	}
	var releasing sync.WaitGroup
	defer releasing.Wait()
	releasing.Go(func() { o.export.Release(ctx) })

	d := &delivery{sender: s, sources: map[blob]source{}, progress: Progress{Image: o.Source}}
	var total int64
	for i := range o.layers {
		if o.layers[i].Donor != "" {
			continue
		}
		o.layers[i].Blob = blobs[i].Descriptor
		b, err := blobOf(blobs[i].Descriptor)
		if err != nil {
			return err
		}
		d.sources[b] = sectionSource(blobs[i].Content, b.Size)
		d.eager, total = append(d.eager, part{blob: b}), total+b.Size
	}
	if total > eagerBytes {
		d.eager = nil
	}
	return d.deliver(ctx, routeImage, imageOrder{o.Name, config, o.layers})
}
