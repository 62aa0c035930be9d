package composefile

import (
	"github.com/compose-spec/compose-go/v2/types"
)

// Inputs collects the paths that a load depends on: the files that it read, those that it looked for and
// missed, and those of configs and secrets. A load that fails leaves what it had come to.
type Inputs struct{ paths map[string]bool }

// Paths lists them in order.
func (in *Inputs) Paths() []string { return sortedKeys(in.paths) }

func (in *Inputs) add(path string) {
	if in == nil || path == "" || path == stdinPath {
		return
	}
	if in.paths == nil {
		in.paths = map[string]bool{}
	}
	in.paths[path] = true
}

func (in *Inputs) addMounted(project *types.Project) {
	for _, config := range project.Configs {
		in.add(config.File)
	}
	for _, secret := range project.Secrets {
		in.add(secret.File)
	}
}
