package image

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// sources is what an image is made from, in terms that hold on any machine.
type sources struct {
	// Build has the digests of its Dockerfile and folders in place of their paths.
	Build    types.BuildConfig `json:"build"`
	Platform string            `json:"platform"`
}

// Fingerprint is a digest of a service's build and of the files that it can read. Two checkouts of the same sources
// agree on it. It cannot see what a build fetches: base images, a remote context, secrets, downloads. bases
// holds the fingerprints of the services that it builds from.
func Fingerprint(project stack.Project, service *stack.Service, bases map[string]string) (string, error) {
	build := stack.Value(service.Compose.Build)
	if err := digestPaths(&build, project.Dir, bases); err != nil {
		return "", &stack.Failure{Reason: "its build cannot be read: " + err.Error(), Next: "check `build`; what the image does not need belongs in .dockerignore"}
	}
	for name, base := range service.From {
		build.AdditionalContexts[name] = types.ServicePrefix + base + "@" + bases[base]
	}
	// These say how to build, or name things of this machine.
	build.SSH, build.CacheFrom, build.CacheTo, build.Tags = nil, nil, nil, nil
	return stack.DigestOf(sources{build, service.Compose.Platform}), nil
}

// digestPaths leaves a source that is not on this machine as it is named.
func digestPaths(build *types.BuildConfig, dir string, bases map[string]string) (err error) {
	if !isRemote(build.Context) {
		context := absolute(dir, build.Context)
		ignoreFiles := []string{filepath.Join(context, ignoreFile)}
		if build.DockerfileInline == "" {
			dockerfile := absolute(context, cmp.Or(build.Dockerfile, "Dockerfile"))
			if build.Dockerfile, err = digestFile(dockerfile); err != nil {
				return err
			}
			ignoreFiles = append([]string{dockerfile + ignoreFile}, ignoreFiles...)
		}
		if build.Context, err = digestFolder(context, ignoreFiles...); err != nil {
			return err
		}
	}
	contexts := types.Mapping{}
	for name, source := range build.AdditionalContexts {
		if other, ok := strings.CutPrefix(source, types.ServicePrefix); ok {
			source += "@" + bases[other]
		} else if layout, ok := strings.CutPrefix(source, "oci-layout://"); ok {
			source, err = digestLayout(absolute(dir, layout))
		} else if !isRemote(source) {
			folder := absolute(dir, source)
			source, err = digestFolder(folder, filepath.Join(folder, ignoreFile))
		}
		if err != nil {
			return fmt.Errorf("additional_contexts.%s: %w", name, err)
		}
		contexts[name] = source
	}
	build.AdditionalContexts = contexts
	return nil
}

// digestLayout takes FOLDER[:TAG][@DIGEST]. The index names all else in the folder by its digest.
func digestLayout(layout string) (string, error) {
	folder, choice := layout, ""
	if _, err := os.Stat(layout); err != nil {
		parent, last := filepath.Split(layout)
		if i := strings.IndexAny(last, ":@"); i >= 0 {
			folder, choice = parent+last[:i], last[i:]
		}
	}
	digest, err := digestFile(filepath.Join(folder, "index.json"))
	return digest + choice, err
}

func isRemote(source string) bool {
	return !filepath.IsAbs(source) && (strings.Contains(source, "://") || strings.HasPrefix(source, "git@") || strings.HasPrefix(source, "github.com/"))
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
