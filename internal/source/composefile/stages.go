package composefile

import (
	"maps"
	"slices"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/override"
	"github.com/compose-spec/compose-go/v2/paths"
	"github.com/compose-spec/compose-go/v2/transform"
	"github.com/compose-spec/compose-go/v2/validation"

	"tutti/internal/source/remote"
)

// compose-go's stages hold every value of a model against each of their patterns, which would be half the time of a
// load. So each sees only the keys of a service that it has a pattern for. A test holds these lists against the library.

// fieldStage is a stage with those keys.
type fieldStage struct {
	whole  stage
	fields []string
}

var (
	setDefaults = fieldStage{inPlace(transform.SetDefaultValues), []string{"build", "deploy", "gpus", "ports", "secrets", "volumes"}}
	validate    = fieldStage{validation.Validate, []string{"deploy", "develop", "gpus", "ports"}}
	omitEmpty   = fieldStage{inPlace(func(m tree) (tree, error) { return loader.OmitEmpty(m), nil }), []string{"dns"}}
	// uniqueAgain follows canonical, which may have made two forms alike.
	uniqueAgain = fieldStage{inPlace(override.EnforceUnicity), canonical(false).fields}
)

func canonical(keepVariables bool) fieldStage {
	return fieldStage{inPlace(func(m tree) (tree, error) { return transform.Canonical(m, keepVariables) }), []string{
		"build", "configs", "depends_on", "develop", "devices", "dns", "env_file", "extends", "gpus", "label_file", "models", "networks",
		"ports", "pre_start", "secrets", "ulimits", "volumes",
	}}
}

func resolvePaths(base string) fieldStage {
	resolve := func(m tree) error {
		return paths.ResolveRelativePaths(m, base, []paths.RemoteResource{remote.IsAddress})
	}
	return fieldStage{resolve, []string{"build", "develop", "env_file", "extends", "label_file", "pre_start", "volumes"}}
}

func (s fieldStage) run(model tree) error {
	view := tree{}
	for _, section := range sections {
		definitions := tree{}
		for name, definition := range treeAt(model, section) {
			if service := treeAt(definition); section == "services" {
				definition = s.pick(service)
			}
			if definition != nil {
				definitions[name] = definition
			}
		}
		view[section] = definitions
	}
	err := s.whole(view)
	for _, section := range sections {
		for name, definition := range treeAt(view, section) {
			if section == "services" {
				maps.Copy(treeAt(model, section, name), treeAt(definition))
			} else {
				treeAt(model, section)[name] = definition
			}
		}
	}
	return err
}

// pick returns nil for a service that has none of the stage's keys.
func (s fieldStage) pick(service tree) any {
	picked := tree{}
	for key, value := range service {
		if slices.Contains(s.fields, key) {
			picked[key] = value
		}
	}
	if len(picked) == 0 {
		return nil
	}
	return picked
}
