package ship

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"syscall"
)

// filesJob is a tree or a seed that has to be made.
type filesJob struct {
	chunks []blob
	make   func(manifest) error
	// narrow, if set, leaves out what is not to be made.
	narrow func(manifest) (manifest, error)

	manifest manifest
}

func (r *Receiver) receiveFiles(_ context.Context, order filesOrder) (receipt, error) {
	unlock, err := r.store.lock(filesLock, syscall.LOCK_EX)
	if err != nil {
		return receipt{}, err
	}
	defer unlock()

	var jobs []*filesJob
	for _, tree := range order.Trees {
		if err := r.lease.add(r.store, tree.Digest); err != nil {
			return receipt{}, err
		}
		if !r.store.hasTree(tree.Digest) {
			jobs = append(jobs, &filesJob{chunks: tree.Manifest, make: func(m manifest) error { return r.store.makeTree(tree, m) }})
		}
	}
	if len(order.Seeds) > 0 {
		seeds, err := r.openSeeds()
		if err != nil {
			return receipt{}, err
		}
		defer seeds.Close()
		// A seed inside another comes second, since the outer one mostly fills it.
		slices.SortFunc(order.Seeds, func(a, b seedOrder) int { return strings.Compare(seeds.relative(a.Path), seeds.relative(b.Path)) })
		for _, seed := range order.Seeds {
			name, state, err := seeds.find(seed.Path)
			if err != nil {
				return receipt{}, err
			}
			job := &filesJob{chunks: seed.Manifest, make: func(m manifest) error { return seeds.fill(seed.Path, m, r.store) }}
			if state == unfilled {
				job.narrow = func(m manifest) (manifest, error) { return seeds.neverHad(name, m) }
			}
			if state != filled {
				jobs = append(jobs, job)
			}
		}
	}

	needed, err := r.store.readManifests(jobs)
	if err != nil {
		return receipt{}, err
	}
	if missing, err := r.store.lacking(needed); err != nil || len(missing) > 0 {
		return receipt{Missing: missing}, err
	}
	for _, job := range jobs {
		if err := job.make(job.manifest); err != nil {
			return receipt{}, err
		}
	}
	for _, b := range needed {
		r.store.discard(b)
	}
	return receipt{}, nil
}

// readManifests reads those that have arrived, and returns all the blobs that the jobs are known to need.
func (s store) readManifests(jobs []*filesJob) (needed []blob, _ error) {
	for _, job := range jobs {
		needed = append(needed, job.chunks...)
		if slices.ContainsFunc(job.chunks, func(b blob) bool { return s.find(b) == "" }) {
			continue
		}
		for _, chunk := range job.chunks {
			if chunk.Size > maxMessage {
				return nil, errors.New("a chunk of a manifest is too large")
			}
			content, err := os.ReadFile(s.find(chunk))
			if err != nil {
				return nil, err
			}
			var entries manifest
			if err := json.Unmarshal(content, &entries); err != nil {
				return nil, err
			}
			job.manifest = append(job.manifest, entries...)
		}
		err := job.manifest.validate()
		if err == nil && job.narrow != nil {
			job.manifest, err = job.narrow(job.manifest)
		}
		if err != nil {
			return nil, err
		}
		for _, e := range job.manifest {
			if e.Mode.IsRegular() {
				needed = append(needed, e.Content)
			}
		}
	}
	return needed, nil
}
