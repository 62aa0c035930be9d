package proc

import (
	"iter"
	"time"
)

// Dialers finds nothing on macOS, where it would take a run of lsof for each connection.
func Dialers([]Connection, []int, time.Time) iter.Seq2[int, int] {
	return func(func(int, int) bool) {}
}
