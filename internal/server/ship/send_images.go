package ship

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/opencontainers/go-digest"

	"tutti/internal/parallel"
	"tutti/internal/target/local/docker"
)

const (
	imagesAtOnce = 4
	// eagerBytes is how much of an image's lacking layers is sent without asking whether a cut transfer has left some.
	eagerBytes = 256 << 10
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

// sendImages works in waves: an image that lacks the same layer as another waits, and then finds it on the server.
func (s *Sender) sendImages(ctx context.Context, missing Payload) error {
	var pending []*outgoing
	for _, image := range missing.Images {
		export, err := s.openExport(image)
		if err != nil {
			return err
		}
		defer export.Close()
		defer export.Release(ctx)
		pending = append(pending, &outgoing{Image: image, export: export})
		s.report(Progress{Image: image.Source, Stage: Reading})
	}
	for len(pending) > 0 {
		if err := s.locateLayers(ctx, pending); err != nil {
			return err
		}
		var wave []*outgoing
		wave, pending = nextWave(pending)
		if err := parallel.Each(wave, func(o *outgoing) error { return s.sendImage(ctx, o) }); err != nil {
			return err
		}
	}
	return nil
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

// locateLayers asks the server which layers it has, while the laptop's engine does what it can beforehand.
func (s *Sender) locateLayers(ctx context.Context, images []*outgoing) error {
	var prefetching sync.WaitGroup
	defer prefetching.Wait()
	var query layersQuery
	for i, o := range images {
		if query = append(query, o.content.DiffIDs); i < imagesAtOnce {
			prefetching.Go(func() { o.export.Prefetch(ctx) })
		}
	}
	var reply [][]layer
	if err := s.post(ctx, routeLayers, query, nil, &reply); err != nil {
		return err
	}
	for i, o := range images {
		if i >= len(reply) || len(reply[i]) != len(o.content.DiffIDs) {
			return errors.New("the server answered for other layers than it was asked about")
		}
		o.layers = reply[i]
	}
	return nil
}

func nextWave(pending []*outgoing) (wave, rest []*outgoing) {
	var taken []digest.Digest
	for _, o := range pending {
		lacking := o.lacking()
		if len(wave) == imagesAtOnce || slices.ContainsFunc(lacking, func(id digest.Digest) bool { return slices.Contains(taken, id) }) {
			rest = append(rest, o)
		} else {
			wave, taken = append(wave, o), append(taken, lacking...)
		}
	}
	return wave, rest
}

func (s *Sender) sendImage(ctx context.Context, o *outgoing) error {
	defer o.export.Close()
	err := s.deliverImage(ctx, o)
	if errors.Is(err, errStale) {
		for i, l := range o.layers {
			o.layers[i] = layer{DiffID: l.DiffID}
		}
		err = s.deliverImage(ctx, o)
	}
	return err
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
