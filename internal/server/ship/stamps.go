package ship

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"tutti/internal/host/home"
)

// stamp changes whenever a file's content does. No program can set Changed back.
type stamp struct {
	Device, Inode           uint64
	Size, Modified, Changed int64
}

func stampOf(stat *unix.Stat_t) stamp {
	return stamp{uint64(stat.Dev), stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()} //nolint:unconvert // Dev has another type on macOS
}

// clockTick is the coarsest that a file system's times may be. A file that is younger could change again unseen.
const clockTick = 2 * time.Second

// A tree below both of these is hashed about as fast as its cache is read.
const (
	cachedFromSize    = 256 << 10
	cachedFromEntries = 32
)

// stampCache remembers the digests of one tree's files. Losing it only costs time.
type stampCache struct {
	path   string
	opened time.Time
	stored []byte
	sums   map[stamp]sum
}

type stampRecord struct {
	Stamp stamp
	Sum   sum
}

func openStampCache(dir, root string) stampCache {
	if dir == "" {
		return stampCache{}
	}
	cache := stampCache{path: filepath.Join(dir, "stamps", sumOf([]byte(root)).String()), opened: time.Now(), sums: map[stamp]sum{}}
	cache.stored, _ = os.ReadFile(cache.path) // there may be none
	records := make([]stampRecord, len(cache.stored)/binary.Size(stampRecord{}))
	if _, err := binary.Decode(cache.stored, binary.LittleEndian, records); err == nil {
		for _, record := range records {
			cache.sums[record.Stamp] = record.Sum
		}
	}
	return cache
}

func (c stampCache) save(tree *Tree) {
	if c.path == "" || tree.Size < cachedFromSize && len(tree.manifest) < cachedFromEntries {
		return
	}
	var records []stampRecord
	for i, e := range tree.manifest {
		if e.Mode.IsRegular() && tree.stamps[i].Changed < c.opened.Add(-clockTick).UnixNano() {
			records = append(records, stampRecord{tree.stamps[i], e.Content.Sum})
		}
	}
	if encoded, err := binary.Append(nil, binary.LittleEndian, records); err == nil && !bytes.Equal(encoded, c.stored) {
		_ = home.ReplaceFile(c.path, encoded) // the next command hashes again
	}
}
