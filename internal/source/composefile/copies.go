package composefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tutti/internal/stack"
)

// maxCopyEntries bounds the walk of one folder.
const maxCopyEntries = 1000

// ReadCopies reads files and folders of at most limit bytes each. One that cannot be had comes with its problem.
func ReadCopies(paths []string, limit int) map[string]stack.Copy {
	copies := make(map[string]stack.Copy, len(paths))
	for _, source := range paths {
		c := copier{limit: limit}
		if err := c.read(source); err != nil {
			c.Copy = stack.Copy{Problem: fmt.Sprintf("%s: %v", shortPath(source), err)}
		}
		copies[source] = c.Copy
	}
	return copies
}

type copier struct {
	stack.Copy
	limit, size int
}

func (c *copier) read(source string) error {
	resolved, err := filepath.EvalSymlinks(source)
	if err != nil {
		return plainFileError(err)
	}
	for _, kernel := range []string{"/dev/", "/proc/", "/sys/"} {
		if strings.HasPrefix(resolved+"/", kernel) && !strings.HasPrefix(resolved, "/dev/shm/") {
			return errors.New("it belongs to this machine's kernel")
		}
	}
	info, err := os.Stat(resolved)
	if err != nil {
		return plainFileError(err)
	}
	if c.Folder = info.IsDir(); !c.Folder {
		return c.add(os.DirFS(filepath.Dir(resolved)), filepath.Base(resolved))
	}
	// Under a root, a link cannot bring in a file from outside the folder.
	root, err := os.OpenRoot(resolved)
	if err != nil {
		return plainFileError(err)
	}
	defer root.Close()
	entries := 0
	return fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if entries++; entries > maxCopyEntries {
			return fmt.Errorf("it has more than %d entries", maxCopyEntries)
		}
		if err == nil && !entry.IsDir() {
			err = c.add(root.FS(), name)
		} else if err == nil && name != "." {
			if inside, _ := fs.ReadDir(root.FS(), name); len(inside) == 0 { // the walk reports one that cannot be read
				c.Empty = append(c.Empty, name)
			}
		}
		if err != nil {
			return fmt.Errorf("at %s, %w", name, plainFileError(err))
		}
		return nil
	})
}

func (c *copier) add(folder fs.FS, name string) error {
	info, err := fs.Stat(folder, name)
	if err != nil {
		return plainFileError(err)
	}
	if !info.Mode().IsRegular() {
		return errors.New("it is not a plain file")
	}
	file, err := folder.Open(name)
	if err != nil {
		return plainFileError(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, int64(c.limit-c.size)+1))
	if err != nil {
		return plainFileError(err)
	}
	if c.size += len(content); c.size > c.limit {
		return fmt.Errorf("it is over the limit of %d KiB", c.limit>>10)
	}
	c.Files = append(c.Files, stack.CopiedFile{Path: name, Mode: info.Mode().Perm(), Content: content})
	return nil
}
