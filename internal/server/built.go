package server

import (
	"context"
	"os"
	"path/filepath"

	"tutti/internal/host/home"
)

// The server remembers which image was last built from which sources. So a checkout that has not changed needs no build,
// whoever's it is.

// Built returns the names of the images that the server has for some keys.
func (l *Link) Built(ctx context.Context, keys []string) (built map[string]string, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	return built, l.call(ctx, "/builds/find", keys, &built)
}

// NoteBuilt takes the names of images that have been sent, by their keys.
func (l *Link) NoteBuilt(ctx context.Context, built map[string]string) error {
	return l.call(ctx, "/builds", built, nil)
}

func (a *Agent) built(ctx context.Context, keys []string, has imageQuestion) (map[string]string, error) {
	built := map[string]string{}
	for _, key := range keys {
		name, err := os.ReadFile(a.path("builds", key))
		if err != nil {
			continue
		}
		if there, err := has(ctx, string(name)); err != nil {
			return nil, err
		} else if there {
			built[key] = string(name)
		} else {
			_ = os.Remove(a.path("builds", key)) // one that stays is passed over again
		}
	}
	return built, nil
}

// noteBuilt also forgets the images that have gone.
func (a *Agent) noteBuilt(ctx context.Context, built map[string]string) error {
	var earlier []string
	entries, _ := os.ReadDir(filepath.Dir(a.path("builds", "any"))) // there may be none yet
	for _, entry := range entries {
		if entry.Name()[0] != '.' { // or another agent is writing it
			earlier = append(earlier, entry.Name())
		}
	}
	if _, err := a.built(ctx, earlier, a.HasImage); err != nil {
		return err
	}
	for key, name := range built {
		if err := home.ReplaceFile(a.path("builds", key), []byte(name)); err != nil {
			return err
		}
	}
	return nil
}
