package ship

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"tutti/internal/stack"
)

func (s *Sender) sendFiles(ctx context.Context, missing Payload) error {
	if len(missing.Trees)+len(missing.Seeds) == 0 {
		return nil
	}
	d := &delivery{sender: s, sources: map[blob]source{}}
	var order filesOrder
	for _, tree := range missing.Trees {
		chunks, err := d.offer(tree)
		if err != nil {
			return err
		}
		order.Trees = append(order.Trees, treeOrder{tree.sum, chunks})
	}
	for _, seed := range missing.Seeds {
		tree, err := s.seedTree(seed)
		if err != nil {
			return err
		}
		chunks, err := d.offer(tree)
		if err != nil {
			return err
		}
		order.Seeds = append(order.Seeds, seedOrder{rawPath(seed.Path), chunks})
	}
	return d.deliver(ctx, routeFiles, order)
}

// seedTree stands in for a missing path with the folder that the engine would make.
func (s *Sender) seedTree(seed Seed) (*Tree, error) {
	if _, err := os.Stat(seed.Local); errors.Is(err, fs.ErrNotExist) {
		return &Tree{manifest: manifest{{Path: ".", Mode: fs.ModeDir | 0o755}}}, nil
	}
	tree, err := s.Tree(seed.Local)
	if errors.Is(err, fs.ErrPermission) { // as when a database has run on it here
		return nil, &stack.Failure{Reason: err.Error(), Next: "make it readable, or move it away to start with an empty folder on the server"}
	}
	return tree, err
}

// offer makes a tree's manifest and files available, and returns the chunks of the manifest.
func (d *delivery) offer(tree *Tree) ([]blob, error) {
	for i, e := range tree.manifest {
		if e.Mode.IsRegular() {
			d.sources[e.Content] = func(to io.Writer, offset int64) error { return tree.copyFile(to, i, offset) }
		}
	}
	chunks, err := tree.manifest.chunks()
	blobs := make([]blob, len(chunks))
	for i, chunk := range chunks {
		blobs[i] = blob{sumOf(chunk), int64(len(chunk))}
		d.sources[blobs[i]] = sectionSource(bytes.NewReader(chunk), blobs[i].Size)
		if len(tree.manifest) <= chunkEntries {
			d.eager = append(d.eager, part{blob: blobs[i]})
		}
	}
	return blobs, err
}
