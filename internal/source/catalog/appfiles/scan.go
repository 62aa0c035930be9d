// Package appfiles lists an app's files, and keeps the copies of them that an instance runs from.
package appfiles

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tutti/internal/text"
)

// The bounds on one app.
const (
	MaxFiles = 10_000
	MaxSize  = 256 << 20
)

// ComposeFile is what an app that is one file calls it.
const ComposeFile = "compose.yaml"

// File is a file, a folder or a link of an app.
type File struct {
	// Name is its path within the app, and path where it is now.
	Name, path string
	// Mode is the same whatever umask the catalog was written with.
	Mode fs.FileMode
	// sum is a digest of the content, or where a link leads.
	sum string
}

// List holds an app's files, each folder before what it holds.
type List []File

// Scan lists the app in a folder or a file. It refuses one with a link that leads out of it.
func Scan(source string) (List, error) {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return nil, err
	}
	var list List
	var size int64
	err = filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		file := File{Name: strings.TrimPrefix(path, source+"/"), path: path}
		switch {
		case err != nil:
			return err
		case path == source && entry.IsDir():
			return nil
		case path == source:
			file.Name = ComposeFile
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		if size += info.Size(); size > MaxSize || len(list) == MaxFiles {
			return fmt.Errorf("it has more than %d files or %d MiB; put what is large into an image", MaxFiles, MaxSize>>20)
		}
		if err := file.describe(source, info); err != nil {
			return fmt.Errorf("%s %w", text.Escape(file.Name), err)
		}
		list = append(list, file)
		return nil
	})
	return list, err
}

func (f *File) describe(root string, info fs.FileInfo) (err error) {
	switch mode := info.Mode(); {
	case mode.IsDir():
		f.Mode = fs.ModeDir | 0o755
	case mode&fs.ModeSymlink != 0:
		// A copy of a link must mean what the link does, so it is rewritten as the direct way to its target.
		target, err := filepath.EvalSymlinks(f.path)
		if err != nil || !Within(root, target) {
			return errors.New("is a link that leads outside the app's folder, or nowhere; put the file itself there")
		}
		f.Mode = fs.ModeSymlink
		f.sum, err = filepath.Rel(filepath.Dir(f.path), target)
		return err
	case mode.IsRegular():
		if f.Mode = 0o644; mode&0o111 != 0 {
			f.Mode = 0o755
		}
		content, err := os.Open(f.path)
		if err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
		defer content.Close()
		f.sum, err = sumOf(content)
		return err
	default:
		return errors.New("is neither a file, a folder nor a link; remove it")
	}
	return nil
}

func sumOf(content io.Reader) (string, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, content)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// Within reports whether a clean path is a folder or lies beneath it.
func Within(folder, path string) bool { return strings.HasPrefix(path+"/", folder+"/") }

// Digest covers the files for which keep holds, or all if it is nil. It is "" for none.
func (l List) Digest(keep func(name string) bool) string {
	sum, empty := sha256.New(), true
	for _, file := range l {
		if keep == nil || keep(file.Name) {
			fmt.Fprintf(sum, "%q %o %q\n", file.Name, file.Mode, file.sum)
			empty = false
		}
	}
	if empty {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}
