package ship

import (
	"context"
	"encoding/json"
	"os"
	"slices"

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

func (s store) forgetDonor(id string) {
	_ = os.Remove(s.donorPath(id)) // one that stays is found to have gone when it is chosen
}

// knownDonors returns the images that have been seen before, of which some may have gone.
func (s store) knownDonors() (donors []*donor) {
	_ = s.each(layersDir, func(path, _ string) error { // what cannot be read is not known
		var d donor
		if cached, err := os.ReadFile(path); err == nil && json.Unmarshal(cached, &d) == nil && path == s.donorPath(d.Content.ID) {
			donors = append(donors, &d)
		}
		return nil
	})
	return donors
}

// searchDonors describes all of the engine's images, and forgets those that have gone.
func (s store) searchDonors(ctx context.Context, engine *docker.Driver) ([]*donor, error) {
	known := s.knownDonors()
	ids, err := engine.ImageIDs(ctx)
	if err != nil {
		return nil, err
	}
	byID := map[string]*donor{}
	for _, d := range known {
		if byID[d.Content.ID] = d; !slices.Contains(ids, d.Content.ID) {
			s.forgetDonor(d.Content.ID)
		}
	}
	donors := make([]*donor, len(ids))
	var group errgroup.Group
	group.SetLimit(4)
	for i, id := range ids {
		if donors[i] = byID[id]; donors[i] != nil {
			continue
		}
		group.Go(func() error {
			// One that is being pulled or removed, or is damaged, gives nothing.
			content, err := engine.ImageContent(ctx, id, "")
			if donors[i] = (&donor{Content: content, Anywhere: engine.ReusesLayersAnywhere(content)}); err == nil && len(content.DiffIDs) > 0 {
				s.saveDonor(donors[i])
			}
			return ctx.Err()
		})
	}
	return donors, group.Wait()
}

func (r *Receiver) locateLayers(ctx context.Context, query layersQuery) ([]layer, error) {
	engine, err := r.engine.open(r.connection)
	if err != nil {
		return nil, err
	}
	var donors []*donor
	if !query.Search {
		donors = r.store.knownDonors()
	} else if donors, err = r.store.searchDonors(ctx, engine); err != nil {
		return nil, err
	}
	layers := make([]layer, len(query.DiffIDs))
	// From the top down, so that one donor serves for as many layers as it can.
	var chosen []*donor
	for n := len(layers) - 1; n >= 0; {
		layers[n].DiffID = query.DiffIDs[n]
		d, at, sameBase := chooseDonor(slices.Concat(chosen, donors), query.DiffIDs[:n+1])
		if d != nil && !slices.Contains(chosen, d) {
			if there, err := r.store.confirm(ctx, engine, d); err != nil {
				return nil, err
			} else if !there {
				donors = slices.DeleteFunc(donors, func(other *donor) bool { return other == d })
				continue
			}
			chosen = append(chosen, d)
		}
		if d != nil {
			if layers[n].Donor, layers[n].Copy = d.Content.ID, !sameBase && !d.Anywhere; at < len(d.Blobs) {
				layers[n].Blob = d.Blobs[at]
			}
		}
		n--
	}
	return layers, nil
}

// confirm reports whether the engine still has a donor, and completes what is known of it.
func (s store) confirm(ctx context.Context, engine *docker.Driver, d *donor) (bool, error) {
	content, err := engine.ImageContent(ctx, d.Content.ID, "")
	if err == nil && content.ID == "" {
		s.forgetDonor(d.Content.ID)
	}
	if err != nil || content.ID == "" {
		return false, ctx.Err()
	}
	if d.Blobs == nil && d.Content.Manifest != nil {
		s.learnBlobs(ctx, engine, d)
	}
	return true, nil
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
