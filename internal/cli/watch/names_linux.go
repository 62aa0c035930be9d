package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

type nameBuffers struct{ records, files []byte }

var spareBuffers = sync.Pool{New: func() any { return &nameBuffers{records: make([]byte, 32<<10)} }}

// readNames lists a folder's plain files, each ended by a slash, and its other entries. os.ReadDir would allocate six
// times as much, which for a large tree is most of what `watch` ever holds.
func readNames(dir string) (files string, others []string) {
	const sizeAt, typeAt, nameAt = unsafe.Offsetof(unix.Dirent{}.Reclen), unsafe.Offsetof(unix.Dirent{}.Type), unsafe.Offsetof(unix.Dirent{}.Name)
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EINTR) {
		return readNames(dir)
	} else if err != nil {
		return "", nil
	}
	defer unix.Close(fd)
	b := spareBuffers.Get().(*nameBuffers)
	defer spareBuffers.Put(b)
	for b.files = b.files[:0]; ; {
		n, err := unix.Getdents(fd, b.records)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return string(b.files), others
		}
		for record := b.records[:n]; len(record) > 0; record = record[binary.NativeEndian.Uint16(record[sizeAt:]):] {
			name, _, _ := bytes.Cut(record[nameAt:], []byte{0})
			if record[typeAt] == unix.DT_REG {
				b.files = append(append(b.files, name...), '/')
			} else if string(name) != "." && string(name) != ".." {
				others = append(others, string(name))
			}
		}
	}
}
