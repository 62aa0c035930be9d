package watch

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Owner is whom packed files belong to.
type Owner struct{ UID, GID int }

// OwnerOf reads a service's `user`, if it is given in numbers.
func OwnerOf(user string) (owner Owner, numeric bool) {
	name, group, _ := strings.Cut(user, ":")
	uid, userErr := strconv.Atoi(name)
	gid, groupErr := strconv.Atoi(cmp.Or(group, "0"))
	if userErr != nil || groupErr != nil {
		return Owner{}, false
	}
	return Owner{uid, gid}, true
}

// Pack writes copies that share a Base as a tar archive to be unpacked there. A source that has gone
// meanwhile is left out, and one that cannot be read is passed to skipped.
func Pack(out io.Writer, copies []Copy, owner Owner, skipped func(error)) error {
	buffered := bufio.NewWriterSize(out, 256<<10) // each write becomes a chunk of a request, and a header is several
	archive := tar.NewWriter(buffered)
	for _, c := range copies {
		header, content, err := open(c.Source)
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
				skipped(err)
			}
			continue
		}
		header.Uid, header.Gid = owner.UID, owner.GID
		header.Name, _ = within(c.Base, c.Target)
		if err := writeEntry(archive, header, content); err != nil {
			return err
		}
	}
	return cmp.Or(archive.Close(), buffered.Flush())
}

// open returns content for a regular file only.
func open(source string) (header *tar.Header, content *os.File, err error) {
	info, err := os.Lstat(source)
	if err != nil {
		return nil, nil, err
	}
	// PAX keeps fractions of a second, by which a reloader tells two quick saves apart.
	header = &tar.Header{Mode: int64(info.Mode().Perm()), ModTime: info.ModTime(), Format: tar.FormatPAX}
	switch {
	case info.IsDir():
		header.Typeflag = tar.TypeDir
	case info.Mode()&fs.ModeSymlink != 0:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = os.Readlink(source)
	case info.Mode().IsRegular():
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		content, err = os.Open(source)
	default:
		err = fs.ErrNotExist
	}
	return header, content, err
}

// largestBuffered is the size up to which a file is read before its header is written.
const largestBuffered = 8 << 20

func writeEntry(archive *tar.Writer, header *tar.Header, content *os.File) error {
	if content == nil {
		return archive.WriteHeader(header)
	}
	defer content.Close()
	// A file that is being saved again changes its size, which the header must get right.
	start, err := io.ReadAll(io.LimitReader(content, largestBuffered))
	if err != nil {
		return err
	}
	if len(start) < largestBuffered || header.Size < largestBuffered {
		header.Size = int64(len(start))
	}
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	if _, err := archive.Write(start); err != nil {
		return err
	}
	_, err = io.CopyN(archive, content, header.Size-int64(len(start)))
	return err
}
