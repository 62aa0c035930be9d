package keeper

import (
	"encoding/json"
	"os"
	"path/filepath"

	"tutti/internal/stack"
)

// Unfinished names the instances that are on record as running, without asking or starting a keeper.
func (c Client) Unfinished() (names []string) {
	entries, _ := os.ReadDir(recordsDir(c.Dir)) // a stack need not have any
	for _, entry := range entries {
		var r Record
		data, _ := os.ReadFile(filepath.Join(recordsDir(c.Dir), entry.Name())) // the next keeper drops what cannot be read
		if json.Unmarshal(data, &r) == nil && r.ID+".json" == entry.Name() && (r.Phase == stack.PhaseRunning || r.Phase == stack.PhaseRestarting) {
			names = append(names, r.Name)
		}
	}
	return names
}
