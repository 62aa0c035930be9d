package filestore

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// The bounds on the digest of one config or secret.
const (
	// MaxDigestSize is how much is read. A file beyond it counts by its size and its time of change.
	MaxDigestSize = 64 << 20
	// MaxDigestFiles is how many entries of a folder count.
	MaxDigestFiles = 10_000
)

// Digest hashes a file's content, or the names and contents of a folder's files.
func Digest(root string) (string, error) {
	root, err := filepath.EvalSymlinks(root)
	if err != nil {
		return "", err
	}
	d := digester{sum: sha256.New(), bytesLeft: MaxDigestSize}
	entries := 0
	err = filepath.WalkDir(root, func(file string, _ fs.DirEntry, _ error) error {
		if entries++; entries > MaxDigestFiles {
			return fs.SkipAll
		}
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			if file != root {
				_, _ = fmt.Fprintf(d.sum, "%q %d\n", strings.TrimPrefix(file, root+"/"), info.Size())
			}
			d.add(file, info)
		}
		return nil
	})
	return hex.EncodeToString(d.sum.Sum(nil)), err
}

type digester struct {
	sum       hash.Hash
	bytesLeft int64
}

// add falls back on a file's size and time where it cannot be read: the engine can mount what the user cannot open.
func (d *digester) add(file string, info fs.FileInfo) {
	if info.Size() > d.bytesLeft || d.addContent(file) != nil {
		_, _ = fmt.Fprintln(d.sum, info.Size(), info.ModTime().UnixNano())
	}
}

func (d *digester) addContent(file string) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	n, err := io.Copy(d.sum, io.LimitReader(content, d.bytesLeft))
	d.bytesLeft -= n
	return err
}
