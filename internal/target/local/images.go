package local

import "tutti/internal/target"

// ImageStore implements target.ImageHolder.
func (t *Target) ImageStore() target.ImageStore {
	if engine := t.docker(); engine != nil {
		return engine
	}
	return nil
}
