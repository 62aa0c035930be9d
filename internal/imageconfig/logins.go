package imageconfig

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// LoginsIn lists those in a Docker config.json, as a pull secret holds one, that are for an image's registry.
func LoginsIn(dockerConfig []byte, image string) (logins []Login) {
	var config struct{ Auths map[string]Login }
	ref, err := name.ParseReference(image)
	if err != nil || json.Unmarshal(dockerConfig, &config) != nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(config.Auths)) {
		host, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://"), "/")
		if registry, err := name.NewRegistry(host); err == nil && host != "" && registry.Name() == ref.Context().RegistryStr() {
			logins = append(logins, config.Auths[key])
		}
	}
	return logins
}
