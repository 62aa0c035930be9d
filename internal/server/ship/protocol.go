package ship

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Each request is a POST of a tar archive, compressed with zstd. Its first entry is the message, in JSON, and any others
// are blobs. The reply is JSON.
//
// An order names the blobs that make a tree, a seed or an image. The server either carries it out, or replies with the
// blobs that it lacks; the sender then repeats the order with those. So the server keeps nothing between requests but
// blobs, and a transfer that is resumed is like any other.
const (
	routeMissing = Prefix + "v1/missing"
	routeLayers  = Prefix + "v1/layers"
	routeFiles   = Prefix + "v1/files"
	routeImage   = Prefix + "v1/image"

	// paxOffset is the record of a blob's entry that says where in the blob it starts.
	paxOffset = "TUTTI.offset"
	// maxMessage bounds a message, a reply and a chunk of a manifest.
	maxMessage = 256 << 20
)

// sum is a SHA-256 digest. Whatever the wire holds, it makes a safe file name.
type sum [sha256.Size]byte

func sumOf(content []byte) sum { return sha256.Sum256(content) }

func (s sum) String() string { return hex.EncodeToString(s[:]) }

func (s sum) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

func (s *sum) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return fmt.Errorf("%.80q is not a SHA-256 digest", text)
	}
	_, err := hex.Decode(s[:], text)
	return err
}

// blob names some content: a file, a layer, or a chunk of a manifest.
type blob struct {
	Sum  sum   `json:"sum"`
	Size int64 `json:"size"`
}

func blobOf(layer ocispec.Descriptor) (blob, error) {
	b := blob{Size: layer.Size}
	if err := layer.Digest.Validate(); err != nil {
		return b, err
	}
	return b, b.Sum.UnmarshalText([]byte(layer.Digest.Encoded()))
}

// part is a blob from an offset on.
type part struct {
	blob
	Offset int64 `json:"offset,omitempty"`
}

// receipt answers an order, which has been carried out if nothing is missing.
type receipt struct {
	Missing []part `json:"missing,omitempty"`
	// Stale is set if the engine refused an image that left layers out.
	Stale bool `json:"stale,omitempty"`
}

// refusal is the body of any reply but 200.
type refusal struct {
	Reason string `json:"reason"`
	Next   string `json:"next,omitempty"`
}

type missingQuery struct {
	Trees  []sum        `json:"trees,omitempty"`
	Seeds  []rawPath    `json:"seeds,omitempty"`
	Images []imageQuery `json:"images,omitempty"`
}

type imageQuery struct {
	Name     string           `json:"name"`
	Source   string           `json:"source"`
	Platform ocispec.Platform `json:"platform"`
}

// missingReply has the positions, in the query, of what is missing.
type missingReply struct {
	Trees  []int `json:"trees,omitempty"`
	Seeds  []int `json:"seeds,omitempty"`
	Images []int `json:"images,omitempty"`
}

type filesOrder struct {
	Trees []treeOrder `json:"trees,omitempty"`
	Seeds []seedOrder `json:"seeds,omitempty"`
}

type treeOrder struct {
	Digest   sum    `json:"digest"`
	Manifest []blob `json:"manifest"`
}

type seedOrder struct {
	Path     rawPath `json:"path"`
	Manifest []blob  `json:"manifest"`
}

// layersQuery is about one image. Its reply has a layer for each of these.
type layersQuery struct {
	DiffIDs []digest.Digest `json:"diff_ids"`
	// Search has the server look at all of its engine's images, and not only at those that it has seen before.
	Search bool `json:"search,omitempty"`
}

// layer says where the server finds one of an image's layers.
type layer struct {
	DiffID digest.Digest `json:"diff_id"`
	// Donor is the id of an image on the server that has it, or "" if the layer travels.
	Donor string `json:"donor,omitempty"`
	// Copy is set if the engine cannot reuse the donor's, which has to be exported and loaded again.
	Copy bool `json:"copy,omitempty"`
	// Blob is what travels, or else how the engine stores it, if that is known.
	Blob ocispec.Descriptor `json:"blob,omitzero"`
}

type imageOrder struct {
	Name   string  `json:"name"`
	Config []byte  `json:"config"`
	Layers []layer `json:"layers"`
}
