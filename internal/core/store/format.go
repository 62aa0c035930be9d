package store

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"

	"tutti/internal/host/home"
)

// CheckFormat refuses a state folder that a newer release wrote. It reads the files itself, since SQLite folds the
// write-ahead log into any database that it has opened.
func CheckFormat(dir home.Dir) error {
	if format := max(formatOfDatabase(dir.Database()), formatOfLog(dir.Database()+logSuffix)); format > len(migrations) {
		return fmt.Errorf("%s was written by a newer tutti (format %d; this one reads up to %d); upgrade tutti, or set %s to another folder",
			dir.Database(), format, len(migrations), home.Variable)
	}
	return nil
}

const logSuffix = "-wal"

// The layout of SQLite's files, in bytes.
const (
	headerSize, userVersionAt      = 100, 60
	logHeaderSize, frameHeaderSize = 32, 24
)

// formatIn returns the user_version of a first page, or 0 for anything else.
func formatIn(header []byte) int {
	if !bytes.HasPrefix(header, []byte("SQLite format 3\x00")) || !bytes.Equal(header[21:24], []byte{64, 32, 32}) {
		return 0
	}
	return int(binary.BigEndian.Uint32(header[userVersionAt:]))
}

// A file that cannot be read has no format here: opening it says why.
func formatOfDatabase(path string) int {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	header := make([]byte, headerSize)
	if _, err := file.ReadAt(header, 0); err != nil {
		return 0
	}
	return formatIn(header)
}

// formatOfLog finds a migration that a killed daemon left in the log alone.
func formatOfLog(path string) (format int) {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	header, frame := make([]byte, logHeaderSize), make([]byte, frameHeaderSize+headerSize)
	if _, err := file.ReadAt(header, 0); err != nil {
		return 0
	}
	pageSize, salt := int64(binary.BigEndian.Uint32(header[8:])), header[16:24]
	for at := int64(logHeaderSize); ; at += frameHeaderSize + pageSize {
		if _, err := file.ReadAt(frame, at); err != nil || !bytes.Equal(frame[8:16], salt) {
			return format
		}
		if binary.BigEndian.Uint32(frame) == 1 {
			format = formatIn(frame[frameHeaderSize:])
		}
	}
}
