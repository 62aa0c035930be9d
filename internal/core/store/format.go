package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"

	"tutti/internal/host/home"
)

// CheckFormat refuses a state folder that a newer release wrote. It reads only the database's header, since a running
// daemon lets no one else open it.
func CheckFormat(dir home.Dir) error {
	const signature, userVersionAt = "SQLite format 3\x00", 60
	file, err := os.Open(dir.Database())
	if err != nil {
		return nil // Open says why, or creates it
	}
	defer file.Close()
	header := make([]byte, userVersionAt+4)
	// Bytes 21 to 23 are the same in every header that is not damaged.
	if _, err := file.ReadAt(header, 0); err != nil || !bytes.HasPrefix(header, []byte(signature)) || !bytes.Equal(header[21:24], []byte{64, 32, 32}) {
		return nil
	}
	return refuseNewer(dir, int(binary.BigEndian.Uint32(header[userVersionAt:])))
}

func refuseNewer(dir home.Dir, format int) error {
	if format > len(migrations) {
		return fmt.Errorf("%s was written by a newer tutti (format %d; this one reads up to %d); upgrade tutti, or set %s to another folder",
			dir.Database(), format, len(migrations), home.Variable)
	}
	return nil
}
