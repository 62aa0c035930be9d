package composefile

import "github.com/compose-spec/compose-go/v2/override"

// adoptOldNames renames the keys that were extensions before the specification took them in.
func adoptOldNames(model tree) error {
	for _, definition := range treeAt(model, "services") {
		service := treeAt(definition)
		if err := adopt(service, "x-develop", "develop"); err != nil {
			return err
		}
		for _, rule := range listAt(treeAt(service, "develop"), "watch") {
			if err := adopt(treeAt(rule), "x-initialSync", "initial_sync"); err != nil {
				return err
			}
		}
	}
	return nil
}

func adopt(mapping tree, old, current string) error {
	value, ok := mapping[old]
	if !ok {
		return nil
	}
	merged, err := override.MergeYaml(value, mapping[current], "")
	if err == nil {
		mapping[current] = merged
		delete(mapping, old)
	}
	return err
}

func adoptOldResets(dropped *resets) {
	if services := dropped.below["services"]; services != nil {
		for _, service := range services.below {
			if old := service.below["x-develop"]; old != nil && service.below["develop"] == nil {
				service.below["develop"] = old
			}
		}
	}
}
