package stack

import (
	"cmp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/paths"
	"github.com/compose-spec/compose-go/v2/types"
)

// UseOf returns what the service says of one of its Files.
func (s *Service) UseOf(file File) types.FileReferenceConfig {
	var uses []types.FileReferenceConfig
	for _, use := range s.Compose.Configs {
		uses = append(uses, types.FileReferenceConfig(use))
	}
	for _, use := range s.Compose.Secrets {
		uses = append(uses, types.FileReferenceConfig(use))
	}
	for i, use := range uses {
		if file.Secret == (i >= len(s.Compose.Configs)) && use.Source == file.Name && FileTarget(use, file.Secret) == file.Target {
			return use
		}
	}
	return types.FileReferenceConfig{}
}

// FileTarget is where a config or a secret is in a container.
func FileTarget(use types.FileReferenceConfig, secret bool) string {
	switch target := cmp.Or(use.Target, use.Source); {
	case strings.HasPrefix(target, "/") || paths.IsWindowsAbs(target):
		return target
	case secret:
		return "/run/secrets/" + target
	default:
		return "/" + target
	}
}

// UnmadeFile returns a config or secret that a job has yet to write, if there is one.
func (s *Service) UnmadeFile() (File, bool) {
	i := slices.IndexFunc(s.Files, func(file File) bool { return file.Digest == Later })
	if i < 0 {
		return File{}, false
	}
	return s.Files[i], true
}
