package core

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/resource"
	"tutti/internal/resource/cloud"
	"tutti/internal/stack"
)

const provisionPrefix = store.ProvisionPrefix

// provision is what is remembered of a resource for as long as its data may exist, which is past `down`.
type provision struct {
	// Spec is the one that it was last provided with.
	Spec *stack.Service `json:"spec"`
	// Begun is set before anything is made, so that `down -v` also undoes a run that failed half way.
	Begun bool `json:"begun,omitempty"`

	// Result is the last that the provider gave, and Done the digest that it holds for.
	Result *resource.Result `json:"result,omitempty"`
	Done   string           `json:"done,omitempty"`
	Log    []string         `json:"log,omitempty"`
	At     time.Time        `json:"at,omitzero"`

	// Account is a built-in resource's. Server names its shared server, and Admitted is the id of the
	// instance that is known to accept it.
	Account  *resource.Account `json:"account,omitempty"`
	Server   string            `json:"server,omitempty"`
	Admitted string            `json:"admitted,omitempty"`
	// Major is the version of the server that last served the data, where that is known.
	Major string `json:"major,omitempty"`
	// Moved is set on a database of a shared Redis whose keys have been copied to a server of the stack's own.
	Moved bool `json:"moved,omitempty"`

	// Site is where a cloud's bucket is. It is stored before the bucket is made.
	Site *cloud.Site `json:"site,omitempty"`
}

// serverName is empty for a service that is no shared resource.
func (m *Manager) serverName(spec *stack.Service) string {
	if !stack.Value(spec.Provider).Shared {
		return ""
	}
	return resource.ServerName(string(m.home), spec.Provider)
}

// provisionKey differs wherever the data would be elsewhere, so that an edit never makes tutti forget any.
func (m *Manager) provisionKey(spec *stack.Service) string {
	if spec.Provider == nil {
		return ""
	}
	key := path.Join(spec.Name, string(spec.Provider.Kind), spec.Provider.Type, m.serverName(spec))
	if spec.IsCloudBucket() {
		return path.Join(key, string(spec.Provider.Bucket.Where.Cloud), spec.Provider.Bucket.Name)
	}
	return key
}

func (c *controller) loadProvisions() (map[string]provision, error) {
	stored, err := c.manager.store.Notes(c.id).Load(provisionPrefix)
	provisions := make(map[string]provision, len(stored))
	for key, data := range stored {
		var p provision
		if err := json.Unmarshal(data, &p); err != nil {
			return nil, fmt.Errorf("the stored resource %s: %w", key, err)
		}
		provisions[key] = p
	}
	return provisions, err
}

func (c *controller) provisionOf(spec *stack.Service) provision {
	return c.state().provisions[c.manager.provisionKey(spec)]
}

func (c *controller) allProvisions() (all []provision) {
	provisions := c.state().provisions
	for _, key := range slices.Sorted(maps.Keys(provisions)) {
		all = append(all, provisions[key])
	}
	return all
}

// changeProvision stores a change. Leaving it with no spec forgets the resource.
func (c *controller) changeProvision(spec *stack.Service, change func(*provision)) error {
	key, notes := c.manager.provisionKey(spec), c.manager.store.Notes(c.id)
	return c.update(func(s *state) error {
		p := s.provisions[key]
		p.Spec, p.Server = cmp.Or(p.Spec, spec), c.manager.serverName(spec)
		change(&p)
		if s.provisions, s.version = with(s.provisions, key, p), s.version+1; p.Spec != nil {
			return notes.Save(provisionPrefix+key, p)
		}
		delete(s.provisions, key)
		return notes.Delete(provisionPrefix + key)
	})
}
