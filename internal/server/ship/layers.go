package ship

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"tutti/internal/host/home"
	"tutti/internal/target/local/docker"
)

// donor is an image on the server whose layers another can use. An id fixes all of this, so it is cached.
type donor struct {
	Content docker.ImageContent `json:"content"`
	// Anywhere is set if the engine reuses a layer on top of other layers too.
	Anywhere bool `json:"anywhere,omitempty"`
	// Blobs say how the engine stores the layers, once that is known.
	Blobs []ocispec.Descriptor `json:"blobs,omitempty"`
}

func (s store) donorPath(id string) string { return s.path(layersDir, sumOf([]byte(id)).String()) }

func (s store) saveDonor(d *donor) {
	if encoded, err := json.Marshal(d); err == nil {
		_ = home.ReplaceInFolder(s.donorPath(d.Content.ID), encoded) // the engine is asked again
	}
}

// donors describes all of the engine's images, and forgets those that have gone.
func (s store) donors(ctx context.Context, engine *docker.Driver) ([]*donor, error) {
	ids, err := engine.ImageIDs(ctx)
	if err != nil {
		return nil, err
	}
	slices.Sort(ids)
	donors, current := make([]*donor, len(ids)), map[string]bool{}
	var group errgroup.Group
	group.SetLimit(4)
	for i, id := range ids {
		donors[i], current[s.donorPath(id)] = new(donor), true
		if cached, err := os.ReadFile(s.donorPath(id)); err == nil && json.Unmarshal(cached, donors[i]) == nil {
			continue
		}
		group.Go(func() error {
			// One that is being removed, or is damaged, gives nothing.
			if content, err := engine.ImageContent(ctx, id, ""); err == nil && content.ID != "" {
				*donors[i] = donor{Content: content, Anywhere: engine.ReusesLayersAnywhere(content)}
				s.saveDonor(donors[i])
			}
			return ctx.Err()
		})
	}
	_ = s.each(layersDir, func(path, name string) error { // what stays goes the next time
		if current[path] || strings.HasPrefix(name, ".") {
			return nil
		}
		return os.Remove(path)
	})
	return donors, group.Wait()
}

func (r *Receiver) locateLayers(ctx context.Context, query layersQuery) ([][]layer, error) {
	engine, err := r.engine.open(r.connection)
	if err != nil {
		return nil, err
	}
	donors, err := r.store.donors(ctx, engine)
	if err != nil {
		return nil, err
	}
	reply := make([][]layer, len(query))
	asked := map[*donor]bool{}
	for i, diffIDs := range query {
		for n, diffID := range diffIDs {
			found := layer{DiffID: diffID}
			if d, at, sameBase := chooseDonor(donors, diffIDs[:n+1]); d != nil {
				if !asked[d] && d.Blobs == nil && d.Content.Manifest != nil {
					asked[d] = true
					r.store.learnBlobs(ctx, engine, d)
				}
				if found.Donor, found.Copy = d.Content.ID, !sameBase && !d.Anywhere; at < len(d.Blobs) {
					found.Blob = d.Blobs[at]
				}
			}
			reply[i] = append(reply[i], found)
		}
	}
	return reply, nil
}

// chooseDonor finds the last layer of a chain, and its position in the donor. It prefers a donor that has all of the
// chain, and then one whose blobs are known.
func chooseDonor(donors []*donor, chain []digest.Digest) (best *donor, position int, sameBase bool) {
	bestRank := 0
	for _, d := range donors {
		own := d.Content.DiffIDs
		at, rank := slices.Index(own, chain[len(chain)-1]), 1
		whole := len(own) >= len(chain) && slices.Equal(own[:len(chain)], chain)
		if whole {
			at, rank = len(chain)-1, 3
		}
		if d.Blobs != nil {
			rank++
		}
		if at >= 0 && rank > bestRank {
			best, position, sameBase, bestRank = d, at, whole, rank
		}
	}
	return best, position, sameBase
}

// learnBlobs reads the manifest of an image on the containerd store, such as a base that the server pulled.
func (s store) learnBlobs(ctx context.Context, engine *docker.Driver, d *donor) {
	export, err := engine.ExportImage(d.Content, s.path(blobsDir))
	if err != nil {
		return // the load then fails, and the layer travels
	}
	defer export.Close()
	defer export.Release(ctx)
	if d.Blobs = export.Descriptors(ctx); d.Blobs != nil {
		s.saveDonor(d)
	}
}
