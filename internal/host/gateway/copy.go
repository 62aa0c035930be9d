package gateway

import (
	"errors"
	"io"
	"sync"
)

const bufferSize = 32 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// copyPromptly flushes whenever it is about to wait for more. The last piece is left for the caller to flush,
// along with what ends the message.
func copyPromptly(to io.Writer, from io.Reader, flush func() error) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for {
		n, end := from.Read(buffer[:])
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(end, io.EOF) {
			return nil
		}
		if err := flush(); err != nil {
			return err
		}
		if end != nil {
			return end
		}
	}
}
