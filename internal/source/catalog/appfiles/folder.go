package appfiles

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"tutti/internal/text"
)

// Folder holds one instance's files.
type Folder string

// Source is the app as it was last installed. No service is given it.
func (f Folder) Source() string { return filepath.Join(string(f), "source") }

// Work is the stack's project folder: the app's files, and whatever it writes beside them.
func (f Folder) Work() string { return filepath.Join(string(f), "work") }

// Fetch makes the app at source, which must still have the digest, the instance's. With work, it also brings the
// project folder up to date. It may be interrupted and run again.
func (f Folder) Fetch(source, digest string, work bool, report func(line string)) error {
	before, _ := Scan(f.Source()) // a first install has none
	after, next := before, f.Source()+".new"
	fresh := before.Digest(nil) != digest
	if fresh {
		var err error
		if after, err = snapshot(source, next); err != nil {
			return err
		}
		if after.Digest(nil) != digest {
			return errors.New("it has changed in its catalog since it was read; run the command again")
		}
		report("copied " + text.Count(len(after), "file"))
	}
	if work {
		if err := update(f.Work(), before, after, report); err != nil {
			return err
		}
	}
	if !fresh {
		return nil
	}
	return cmp.Or(os.RemoveAll(f.Source()), os.Rename(next, f.Source()))
}

func snapshot(source, into string) (List, error) {
	list, err := Scan(source)
	if err == nil {
		err = cmp.Or(os.RemoveAll(into), update(into, nil, list, nil))
	}
	if err != nil {
		return nil, err
	}
	return Scan(into)
}

// setAside ends the name of a file that both the instance and the catalog have changed.
const setAside = ".before-update"

// freeName numbers a name that an earlier update has used.
func freeName(root *os.Root, wanted string) string {
	for name, n := wanted, 2; ; name, n = fmt.Sprintf("%s.%d", wanted, n), n+1 {
		if _, err := root.Lstat(name); err != nil {
			return name
		}
	}
}

// update takes a folder from one version of an app to another, and loses nothing that the instance has written.
// The instance may have left links there, so all goes through a root.
func update(folder string, before, after List, report func(string)) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	earlier, stays := map[string]File{}, map[string]bool{}
	for _, file := range after {
		stays[file.Name] = true
	}
	for _, file := range slices.Backward(before) {
		if earlier[file.Name] = file; !stays[file.Name] && file.isIn(root) {
			_ = root.Remove(file.Name) // a folder with data in it stays
		}
	}
	for _, file := range after {
		old, known := earlier[file.Name]
		_, err := root.Lstat(file.Name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			err = nil
		case err != nil:
		case known && old.Mode == file.Mode && old.sum == file.sum:
			continue
		case file.isIn(root) && file.Mode.IsRegular():
			err = root.Remove(file.Name)
		case file.isIn(root):
			continue
		case known && old.isIn(root) && !old.Mode.IsDir():
			err = root.Remove(file.Name)
		default:
			aside := freeName(root, file.Name+setAside)
			report(fmt.Sprintf("%s has changed here too, so this one is kept as %s", file.Name, aside))
			err = root.Rename(file.Name, aside)
		}
		if err == nil {
			err = file.writeTo(root)
		}
		if err != nil {
			return err
		}
	}
	return os.Chmod(folder, 0o755)
}

// isIn reports whether a folder has the file with the same content.
func (f File) isIn(root *os.Root) bool {
	info, err := root.Lstat(f.Name)
	switch {
	case err != nil || info.Mode().Type() != f.Mode.Type():
		return false
	case f.Mode.IsDir():
		return true
	case !f.Mode.IsRegular():
		target, _ := root.Readlink(f.Name)
		return target == f.sum
	}
	content, err := root.Open(f.Name)
	if err != nil {
		return false
	}
	defer content.Close()
	sum, _ := sumOf(content) // part of a file has another
	return sum == f.sum
}

func (f File) writeTo(root *os.Root) error {
	switch {
	case f.Mode.IsDir():
		return cmp.Or(root.Mkdir(f.Name, 0o755), root.Chmod(f.Name, 0o755))
	case !f.Mode.IsRegular():
		return root.Symlink(f.sum, f.Name)
	}
	from, err := os.OpenFile(f.path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer from.Close()
	// Half a file under its own name would pass for the instance's work.
	const draft = ".tutti-draft"
	_ = root.Remove(draft) // one that stays fails the next line
	to, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.Mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err := cmp.Or(err, to.Chmod(f.Mode), to.Close()); err != nil {
		return err
	}
	return root.Rename(draft, f.Name)
}

// Remove deletes the instance's files, its data first.
func (f Folder) Remove() error {
	if err := os.RemoveAll(f.Work()); err != nil {
		return fmt.Errorf("its data cannot be deleted (%w); delete %s as its owner, and run this again", err, f.Work())
	}
	return os.RemoveAll(string(f))
}
