package ship

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net/url"
	"path"
	"strings"
)

// rawPath is a path that need not be UTF-8, which JSON would alter.
type rawPath string

func (p rawPath) MarshalText() ([]byte, error) {
	return []byte(strings.ReplaceAll(url.PathEscape(string(p)), "%2F", "/")), nil
}

func (p *rawPath) UnmarshalText(text []byte) error {
	decoded, err := url.PathUnescape(string(text))
	*p = rawPath(decoded)
	return err
}

// keptMode is what travels of a mode. A set-id bit would lend the rights of the server's user.
const keptMode = fs.ModeDir | fs.ModeSymlink | fs.ModeSticky | fs.ModePerm

// entry is a file, a folder or a link in a tree.
type entry struct {
	// Path is "." for the tree itself.
	Path    rawPath     `json:"path"`
	Mode    fs.FileMode `json:"mode"`
	Content blob        `json:"content,omitzero"`
	Target  rawPath     `json:"target,omitempty"`
	// UID and GID are no part of the digest, so that two people with the same files deploy the same revision.
	UID int `json:"uid,omitempty"`
	GID int `json:"gid,omitempty"`
}

// manifest lists a tree, each folder before what it holds.
type manifest []entry

// digest must not change between releases, or an upgrade restarts every service that mounts a tree.
func (m manifest) digest() (s sum) {
	hash := sha256.New()
	for _, e := range m {
		fmt.Fprintf(hash, "%s\x00%o\x00%s\x00%s\x00", e.Path, uint32(e.Mode), e.Content.Sum, e.Target)
	}
	hash.Sum(s[:0])
	return s
}

// chunkEntries is about how many entries a chunk has.
const chunkEntries = 128

// chunks encodes a manifest in pieces that end at certain names, so that an edit in a large folder changes one piece.
func (m manifest) chunks() (chunks [][]byte, _ error) {
	start := 0
	for i, e := range m {
		if i < len(m)-1 && crc32.ChecksumIEEE([]byte(e.Path))%chunkEntries != 0 {
			continue
		}
		chunk, err := json.Marshal(m[start : i+1])
		if err != nil {
			return nil, err
		}
		chunks, start = append(chunks, chunk), i+1
	}
	return chunks, nil
}

// validate makes sure that each entry is new and lies in a folder of the manifest, and so never behind a link.
func (m manifest) validate() error {
	if len(m) == 0 || m[0].Path != "." || m[0].Mode.Type() == fs.ModeSymlink {
		return errors.New("a manifest must start with its own file or folder")
	}
	isDir := map[string]bool{}
	for i, e := range m {
		name := string(e.Path)
		_, repeated := isDir[name]
		switch {
		case e.Mode&^keptMode != 0, e.Mode.Type() == fs.ModeDir|fs.ModeSymlink, e.Content.Size < 0:
			return fmt.Errorf("%q is neither a file, a folder nor a link", name)
		case repeated, i > 0 && (name != path.Clean(name) || path.Base(name) == ".." || !isDir[path.Dir(name)]):
			return fmt.Errorf("%q is not a new name inside the tree", name)
		}
		isDir[name] = e.Mode.IsDir()
	}
	return nil
}
