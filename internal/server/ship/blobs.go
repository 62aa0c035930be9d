package ship

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"syscall"

	"tutti/internal/stack"
)

// Several senders may write one blob at once, and any of them may hang. So each only appends what the partial file still
// lacks, and holds its lock for one write. Whoever completes it checks the digest.

func (s store) partialPath(b blob) string {
	return s.path(blobsDir, fmt.Sprintf("%s-%d", b.Sum, b.Size))
}

// find returns the path of a blob that is here whole, or "".
func (s store) find(b blob) string {
	for _, dir := range []string{objectsDir, blobsDir} {
		if info, err := os.Lstat(s.path(dir, b.Sum.String())); err == nil && info.Size() == b.Size {
			return s.path(dir, b.Sum.String())
		}
	}
	return ""
}

// lacking says which parts of some blobs have to travel, and fails if there is no room for them.
func (s store) lacking(blobs []blob) (parts []part, _ error) {
	var total int64
	seen := map[blob]bool{}
	for _, b := range blobs {
		if seen[b] || s.find(b) != "" {
			continue
		}
		p := part{blob: b}
		if info, err := os.Lstat(s.partialPath(b)); err == nil && info.Mode().IsRegular() {
			p.Offset = min(info.Size(), b.Size)
		}
		seen[b], parts, total = true, append(parts, p), total+p.Size-p.Offset
	}
	var disk syscall.Statfs_t
	if total == 0 || syscall.Statfs(string(s), &disk) != nil || disk.Blocks == 0 {
		return parts, nil
	}
	if free := int64(disk.Bavail) * int64(disk.Bsize); total > free { //nolint:unconvert // Bsize has another type on macOS
		return nil, &stack.Failure{Reason: fmt.Sprintf("the server's disk is full: %s have to be sent, and %s has %s free", size(total), s, size(free)), Next: freeSpace}
	}
	return parts, nil
}

// receive stores an entry of a request. A blob that does not match its digest is dropped, and so asked for again.
func (s store) receive(header *tar.Header, content io.Reader, buffer []byte) error {
	var p part
	offset, err := strconv.ParseUint(cmp.Or(header.PAXRecords[paxOffset], "0"), 10, 62)
	if err = cmp.Or(err, p.Sum.UnmarshalText([]byte(header.Name))); err != nil {
		return err
	}
	if p.Offset, p.Size = int64(offset), int64(offset)+header.Size; s.find(p.blob) != "" {
		return nil
	}
	file, err := os.OpenFile(s.partialPath(p.blob), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := io.CopyBuffer(&appender{file, p.Offset}, content, buffer); errors.Is(err, errGap) {
		return nil
	} else if err != nil {
		return err
	}
	return s.complete(file, p.blob, buffer)
}

// errGap says that the start of a blob has gone since its sender was told the offset.
var errGap = errors.New("the partial blob is shorter than it was")

type appender struct {
	file *os.File
	// offset is that of the next write in the blob.
	offset int64
}

func (a *appender) Write(content []byte) (int, error) {
	if err := flock(a.file, syscall.LOCK_EX); err != nil {
		return 0, err
	}
	defer flock(a.file, syscall.LOCK_UN) //nolint:errcheck // closing the file unlocks it too
	info, err := a.file.Stat()
	if err != nil {
		return 0, err
	}
	switch had := info.Size() - a.offset; {
	case had < 0:
		return 0, errGap
	case had < int64(len(content)):
		if _, err := a.file.WriteAt(content[had:], info.Size()); err != nil {
			return 0, err
		}
	}
	a.offset += int64(len(content))
	return len(content), nil
}

// complete verifies all of a partial blob, whoever wrote it, and gives it its name.
func (s store) complete(file *os.File, b blob, buffer []byte) error {
	if err := flock(file, syscall.LOCK_EX); err != nil {
		return err
	}
	own, err := file.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(file.Name()); err != nil || !os.SameFile(own, named) {
		return nil // another sender was first
	}
	hash := sha256.New()
	if _, err := io.CopyBuffer(hash, io.NewSectionReader(file, 0, own.Size()), buffer); err != nil {
		return err
	}
	if own.Size() != b.Size || sum(hash.Sum(nil)) != b.Sum {
		return os.Remove(file.Name())
	}
	return os.Rename(file.Name(), s.path(blobsDir, b.Sum.String()))
}

// discard removes a blob that has been used, and of which no tree has a link.
func (s store) discard(b blob) {
	_ = os.Remove(s.path(blobsDir, b.Sum.String())) // Prune removes one that stays
}
