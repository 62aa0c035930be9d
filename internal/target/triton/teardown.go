package triton

import (
	"context"
	"slices"

	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// Inventory asks the Docker endpoint only if there is something to ask, and does without it if nothing has to go.
func (t *Target) Inventory(ctx context.Context, query target.InventoryQuery) (inventory plan.Inventory, err error) {
	var volumes []string
	for _, service := range query.Last {
		for _, volume := range service.Volumes {
			if !volume.External {
				volumes = append(volumes, volume.Name)
			}
		}
	}
	removes := query.Deletes || len(query.Images) > 0
	if a := t.machines.reach(); len(volumes) > 0 || removes {
		if err = a.noEngine; err == nil {
			inventory, err = a.engine.Inventory(ctx, query)
		}
	}
	if err != nil && removes {
		if len(volumes)+len(query.Images) > 0 {
			return inventory, err
		}
		// A data centre need not have shared volumes at all.
		inventory.Notices = []stack.Notice{{Message: "any shared volumes of the stack stay: " + err.Error()}}
	} else if err != nil {
		slices.Sort(volumes)
		inventory.Unlisted = slices.Compact(volumes)
	}
	inventory.InstanceNotice = "on Triton a machine is deleted with its disk, and so with every volume that has no name"
	return inventory, nil
}
