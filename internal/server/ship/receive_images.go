package ship

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/distribution/reference"
	"github.com/opencontainers/go-digest"

	"tutti/internal/host/home"
	"tutti/internal/parallel"
	"tutti/internal/target/local/docker"
)

// imageKey is the same for each way to write a name.
func imageKey(name string) sum {
	if named, err := reference.ParseNormalizedNamed(name); err == nil {
		name = named.String()
	}
	return sumOf([]byte(name))
}

func checkImageName(name string) error {
	named, err := reference.ParseNormalizedNamed(name)
	if _, tagged := named.(reference.Tagged); err != nil || !tagged || strings.Contains(name, "@") {
		return fmt.Errorf("%q is not an image's name with a tag", name)
	}
	return nil
}

func (r *Receiver) missingImages(ctx context.Context, images []imageQuery) (positions []int, _ error) {
	if len(images) == 0 {
		return nil, nil
	}
	engine, err := r.engine.open(r.connection)
	if err != nil {
		return nil, err
	}
	if err := engine.Ping(ctx); err != nil {
		return nil, err
	}
	has := make([]bool, len(images))
	err = parallel.Range(len(images), func(i int) (err error) {
		if has[i], err = r.hasImage(ctx, images[i].Name); err != nil || has[i] {
			return err
		}
		return engine.CheckPlatform(ctx, images[i].Source, images[i].Platform)
	})
	for i := range images {
		if !has[i] {
			positions = append(positions, i)
		}
	}
	return positions, err
}

func (r *Receiver) hasImage(ctx context.Context, name string) (bool, error) {
	engine, err := r.engine.open(r.connection)
	if err = cmp.Or(err, checkImageName(name)); err != nil {
		return false, err
	}
	// The containerd store names an image before it has unpacked it.
	unlock, err := r.store.lock(loadLock(name), syscall.LOCK_SH)
	if err != nil {
		return false, err
	}
	defer unlock()
	return engine.HasImage(ctx, name, "")
}

// loadLock is held while an image is loaded. Names share 256 of them, so that the files stay few.
func loadLock(name string) string { return "load-" + imageKey(name).String()[:2] }

func (r *Receiver) receiveImage(ctx context.Context, order imageOrder) (receipt, error) {
	if err := errors.Join(checkImageName(order.Name), r.lease.add(r.store, imageKey(order.Name))); err != nil {
		return receipt{}, err
	}
	engine, err := r.engine.open(r.connection)
	if err != nil {
		return receipt{}, err
	}
	// A second load of the same content could have another id, and would take the name from the first.
	unlock, err := r.store.lock(loadLock(order.Name), syscall.LOCK_EX)
	if err != nil {
		return receipt{}, err
	}
	defer unlock()
	if has, err := engine.HasImage(ctx, order.Name, ""); err != nil || has {
		return receipt{}, err
	}

	layers := make([]docker.Blob, len(order.Layers))
	var sent, absent []blob
	for i, l := range order.Layers {
		if layers[i].Descriptor = l.Blob; l.Donor != "" {
			continue
		}
		b, err := blobOf(l.Blob)
		if err != nil {
			return receipt{}, err
		}
		file, err := os.Open(r.store.find(b))
		if sent = append(sent, b); err != nil {
			absent = append(absent, b)
			continue
		}
		defer file.Close()
		layers[i].Content = io.NewSectionReader(file, 0, b.Size)
	}
	if len(absent) > 0 {
		missing, err := r.store.lacking(absent)
		if err == nil && len(missing) == 0 { // they have arrived just now, and the sender has to ask again
			missing = []part{{absent[0], absent[0].Size}}
		}
		return receipt{Missing: missing}, err
	}

	// All of it is here, so the load is seen through even if the link is cut.
	err = r.load(context.WithoutCancel(ctx), engine, order, layers)
	if err != nil && len(sent) < len(layers) && !isFull(err) {
		return receipt{Stale: true}, nil
	} else if err != nil {
		return receipt{}, fmt.Errorf("the engine cannot load the image %s: %w", order.Name, err)
	}
	for _, b := range sent {
		r.store.discard(b)
	}
	return receipt{}, nil
}

func (r *Receiver) load(ctx context.Context, engine *docker.Driver, order imageOrder, layers []docker.Blob) error {
	copies := map[string][]digest.Digest{}
	for _, l := range order.Layers {
		if l.Copy {
			copies[l.Donor] = append(copies[l.Donor], l.DiffID)
		}
	}
	for id, diffIDs := range copies {
		content, err := engine.ImageContent(ctx, id, "")
		if err != nil {
			return err
		}
		export, err := engine.ExportImage(content, r.store.path(blobsDir))
		if err != nil {
			return err
		}
		defer export.Close()
		defer export.Release(ctx)
		_, blobs, err := export.Read(ctx, diffIDs)
		if err != nil {
			return err
		}
		for i, l := range order.Layers {
			if at := slices.Index(content.DiffIDs, l.DiffID); l.Copy && l.Donor == id && at >= 0 {
				layers[i] = blobs[at]
			}
		}
	}

	// The record comes first, so that a kill leaves no image that Prune does not know.
	key := imageKey(order.Name)
	if err := errors.Join(r.store.markUnused(key), home.ReplaceInFolder(r.store.path(imagesDir, key.String()), []byte(order.Name))); err != nil {
		return err
	}
	if err := engine.ImportImage(ctx, order.Name, order.Config, layers); err != nil {
		return err
	}
	content, err := engine.ImageContent(ctx, order.Name, "")
	if err != nil {
		return err
	}
	// The containerd store takes an image without a blob that it has lost, if it still has that layer unpacked.
	if !slices.EqualFunc(content.DiffIDs, order.Layers, func(id digest.Digest, l layer) bool { return id == l.DiffID }) {
		return errors.Join(errors.New("the image is not whole afterwards"), engine.Untag(ctx, order.Name))
	}
	loaded := &donor{Content: content, Anywhere: engine.ReusesLayersAnywhere(content)}
	if !slices.ContainsFunc(layers, func(l docker.Blob) bool { return l.Digest == "" }) {
		for _, l := range layers {
			loaded.Blobs = append(loaded.Blobs, l.Descriptor)
		}
	}
	r.store.saveDonor(loaded)
	return nil
}
