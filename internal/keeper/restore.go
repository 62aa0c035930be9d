package keeper

import (
	"errors"
	"maps"
	"os"
	"slices"
)

// restore writes the records again after the keeper's folder was deleted. What was logged until now is lost.
func (k *keeper) restore() error {
	errs := []error{os.MkdirAll(recordsDir(k.dir), 0o700)}
	k.mu.Lock()
	instances := slices.Collect(maps.Values(k.instances))
	k.mu.Unlock()
	for _, i := range instances {
		i.mu.Lock()
		if !i.record.Removed {
			i.log.Reopen()
			errs = append(errs, k.write(i.record))
		}
		i.mu.Unlock()
	}
	return errors.Join(errs...)
}
