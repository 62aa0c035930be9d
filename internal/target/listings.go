package target

import (
	"context"
	"time"

	"tutti/internal/stack"
)

// These are the optional interfaces behind `top`, `images` and `volumes`.

// ProcessLister is a Target that can look into its instances.
type ProcessLister interface {
	// Processes lists what runs in each instance, by id.
	Processes(ctx context.Context, instances []stack.Instance) map[string]ProcessTable
}

// ProcessTable is what runs in one instance, under the headings that its runtime gives.
type ProcessTable struct {
	Titles []string   `json:"titles"`
	Rows   [][]string `json:"processes"`
	// Problem says why they cannot be listed.
	Problem string `json:"problem,omitempty"`
}

// ImageDescriber is a Target that knows more of an image than its instances tell.
type ImageDescriber interface {
	// DescribeImage returns the zero value for an image that is gone.
	DescribeImage(ctx context.Context, id string) (ImageFacts, error)
}

// ImageFacts describe an image.
type ImageFacts struct {
	Platform string    `json:"platform,omitempty"`
	Size     int64     `json:"size,omitempty"`
	Created  time.Time `json:"created,omitzero"`
	Tagged   time.Time `json:"tagged,omitzero"`
}

// VolumeLister is a Target that can list a stack's volumes.
type VolumeLister interface {
	// Volumes returns the stack's own, whether or not an instance mounts them.
	Volumes(ctx context.Context) ([]Volume, error)
}

// Volume is a named volume, or a claim on a cluster, whose Driver is then its storage class.
type Volume struct {
	Name       string            `json:"name"`
	Driver     string            `json:"driver"`
	Scope      string            `json:"scope"`
	Mountpoint string            `json:"mountpoint,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	// Size and Status are a claim's capacity and phase.
	Size   string `json:"size,omitempty"`
	Status string `json:"status,omitempty"`
	// Services are those with an instance that mounts it.
	Services []string `json:"services,omitempty"`
}
