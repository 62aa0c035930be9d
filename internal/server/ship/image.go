package ship

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/distribution/reference"

	"tutti/internal/host/home"
	"tutti/internal/stack"
	"tutti/internal/target/local/docker"
)

// tagPrefix starts the tag of an image that is named by its content.
const tagPrefix = "tutti-"

// Image is an image on the laptop's engine.
type Image struct {
	// Source is its name or id on the laptop.
	Source string
	// Name is what the server calls it: REPOSITORY:tutti-DIGEST. The server never moves a name that it has, so any other
	// that a caller sets must also change with the content.
	Name string

	content docker.ImageContent
}

// Image names an image by its content, or returns nil if the laptop's engine lacks it. platform, such as the server's
// "linux/arm64", picks the part of an image that has several; "" picks the laptop's.
func (s *Sender) Image(ctx context.Context, source, platform string) (*Image, error) {
	engine, err := s.engine.open(s.Engine)
	if err != nil {
		return nil, err
	}
	content, err := engine.ImageContent(ctx, source, platform)
	if err != nil || content.ID == "" {
		return nil, err
	}
	if len(content.DiffIDs) == 0 { // the containerd store says so of one with a blob missing, too
		return nil, &stack.Failure{Reason: "this machine's engine lacks the layers of the image " + source, Next: "remove the image, and pull or build it again"}
	}
	repository := "tutti-image"
	if named, err := reference.ParseNormalizedNamed(source); err == nil && !strings.HasPrefix(source, "sha256:") {
		repository = reference.FamiliarName(named)
	}
	return &Image{Source: source, Name: fmt.Sprintf("%s:%s%.32s", repository, tagPrefix, content.Digest.Encoded()), content: content}, nil
}

// OnlyLocal reports whether the laptop has an image that was built, loaded or given its name there, so that the server
// could not pull it. It asks no registry.
func (s *Sender) OnlyLocal(ctx context.Context, name string) (bool, error) {
	engine, err := s.engine.open(s.Engine)
	if err != nil {
		return false, err
	}
	origin, id, err := engine.ImageOrigin(ctx, name)
	if origin != docker.OriginUntold {
		return origin == docker.OriginLocal, err
	}
	// The answer costs an export, so it is kept for as long as the name has this id.
	cache := filepath.Join(s.CacheDir, "origins", sumOf([]byte(name)).String())
	if cached, err := os.ReadFile(cache); err == nil && s.CacheDir != "" {
		if answer, current := strings.CutPrefix(string(cached), id+" "); current {
			return answer == "true", nil
		}
	}
	if origin, err = engine.OriginByExport(ctx, name, id); err != nil {
		return false, err
	}
	if s.CacheDir != "" {
		_ = home.ReplaceFile(cache, []byte(id+" "+strconv.FormatBool(origin == docker.OriginLocal))) // the next command asks again
	}
	return origin == docker.OriginLocal, nil
}
