package filestore

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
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
	sum, entries, bytesLeft := sha256.New(), 0, int64(MaxDigestSize)
	addContent := func(file string) error {
		content, err := os.Open(file)
		if err != nil {
			return err
		}
		defer content.Close()
		n, err := io.Copy(sum, io.LimitReader(content, bytesLeft))
		bytesLeft -= n
		return err
	}
	err = filepath.WalkDir(root, func(file string, _ fs.DirEntry, _ error) error {
		if entries++; entries > MaxDigestFiles {
			return fs.SkipAll
		}
		if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
			if file != root {
				fmt.Fprintf(sum, "%q %d\n", strings.TrimPrefix(file, root+"/"), info.Size())
			}
			// The engine can mount what the user cannot open, so a file that cannot be read counts by its size and time.
			if info.Size() > bytesLeft || addContent(file) != nil {
				fmt.Fprintln(sum, info.Size(), info.ModTime().UnixNano())
			}
		}
		return nil
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}
