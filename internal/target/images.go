package target

import (
	"context"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// ImagesAtOnce is how many are pulled, built or pushed side by side, unless the user sets a limit.
const ImagesAtOnce = 8

// ImageHolder is a Target whose engine holds the images. A cluster's nodes fetch their own.
type ImageHolder interface {
	// ImageStore returns nil while there is no engine.
	ImageStore() ImageStore
}

// ImageStore is an engine's images.
type ImageStore interface {
	// ImageID returns "" where the engine has no image of that name or id.
	ImageID(ctx context.Context, name string) (string, error)
	// SameImage reports whether containers made from two images would be alike, whatever their ids.
	SameImage(ctx context.Context, a, b, platform string) (bool, error)
	// PinImages keeps the images with these ids from being replaced or pruned, and lets go of the stack's others.
	PinImages(ctx context.Context, ids []string) error
	// RepoDigests lists the references by which a registry may have an image.
	RepoDigests(ctx context.Context, id string) ([]string, error)
	// CheckRemote fails if the engine finds that it could not pull an image.
	CheckRemote(ctx context.Context, reference string, env proc.Env) error
	Pull(ctx context.Context, reference, platform string, env proc.Env, progress Progress) error
}

// ImageOptions bend ResolveImage.
type ImageOptions struct {
	// Pull overrides the service's pull_policy.
	Pull           string
	Build, NoBuild bool
	// BeforeBases returns "" in place of building, since the images that the build starts from are not made yet.
	BeforeBases bool
	// DryRun neither pulls nor builds, and returns "" for an image that is not there.
	DryRun bool
	// Images maps services to their images' names, for builds that start from another service's.
	Images map[string]string
	// Wanted is the service's stack, where there is one.
	Wanted *stack.Stack
	// Sharers are the other services that run this image. Their hooks and mounts may need further images.
	Sharers  []*stack.Service
	Env      proc.Env
	Progress Progress
	// Building, if set, is called before a builder's output goes to Progress.
	Building func()
}
