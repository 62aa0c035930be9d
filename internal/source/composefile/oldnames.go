package composefile

import "github.com/compose-spec/compose-go/v2/override"

const oldDevelopKey = "x-develop"

// adoptOldNames renames the keys that were extensions before the specification took them in.
func (r *reader) adoptOldNames(model tree) error {
	for _, definition := range treeAt(model, "services") {
		service := treeAt(definition)
		if err := adopt(service, oldDevelopKey, "develop"); err != nil {
			return err
		}
		for _, rule := range listAt(treeAt(service, "develop"), "watch") {
			if _, old := treeAt(rule)["x-initialSync"]; old {
				r.warnings.add("x-initialSync is the old name of initial_sync; rename it")
			}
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
