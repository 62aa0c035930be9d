// Package ship takes a revision's files and images from a laptop to a server, and sends only what the server lacks.
//
// On the server, a command's process serves [Handler] for paths under [Prefix]. On the laptop, a [Sender] names the
// files and images by their content, with no round trip, and [Sender.Send] makes them exist on the server:
//
//	tree, err := sender.Tree("/home/me/shop/nginx.conf") // mount TreePath(dir, tree.Digest)
//	image, err := sender.Image(ctx, "shop-web", "")      // run image.Name
//	err = sender.Send(ctx, ship.Payload{Trees: []*ship.Tree{tree}, Images: []*ship.Image{image}})
//
// The daemon calls [Prune] by itself after each operation, on home.Dir.Shipped, with all that its stacks, revisions and
// unfinished requests mention. For that to be safe, a caller has to:
//   - give Handler that same folder;
//   - keep the Receiver's process alive until the daemon has taken the request, since whatever a Receiver has been asked
//     about is safe only for that long;
//   - look for an image that it is going to use with [Sender.Missing] or [Receiver.HasImage], and in no other way;
//   - mount trees without create_host_path, so that a rollback past a `down -v` fails, and mounts no empty folder.
package ship

import (
	"fmt"
	"path/filepath"

	"github.com/docker/go-units"
)

// Prefix starts the path of every request to a Receiver.
const Prefix = "/ship/"

// TreePath is where the server keeps a tree. It is the file or the folder itself.
func TreePath(dir, digest string) string { return filepath.Join(dir, treesDir, digest) }

// Payload is what one request needs on the server.
type Payload struct {
	Trees  []*Tree
	Seeds  []Seed
	Images []*Image
}

// Empty reports whether there is nothing in it.
func (p Payload) Empty() bool { return len(p.Trees)+len(p.Seeds)+len(p.Images) == 0 }

// Seed is the first content of a writable bind mount. It is neither read nor sent once its Path has been filled. If
// only seeds beneath Path have been, it fills the rest.
type Seed struct {
	// Local is a file or a folder on the laptop. If it is missing, Path becomes an empty folder.
	Local string
	// Path is on the server, beneath the Receiver's root for seeds: absolute, or relative to that.
	Path string
}

// Stage is how far the transfer of an image, or of the files, has come.
type Stage int

// The stages, in their order. Only images are read and loaded.
const (
	Reading Stage = iota
	Sending
	Loading
	Done
)

// Progress is reported at each new stage, and a few times a second while sending.
type Progress struct {
	// Image is an Image's Source, or "" for all the trees and seeds together.
	Image string
	Stage Stage
	// Sent and Total count the bytes that the server lacked, before the link's compression.
	Sent, Total int64
}

// String says it in a few words, such as "sending 1.2MB of 30MB".
func (p Progress) String() string {
	switch p.Stage {
	case Reading:
		return "reading its layers"
	case Sending:
		return fmt.Sprintf("sending %s of %s", size(p.Sent), size(p.Total))
	case Loading:
		return "loading it on the server"
	default:
		return "sent " + size(p.Sent)
	}
}

func size(bytes int64) string { return units.HumanSizeWithPrecision(float64(bytes), 3) }
