// Package startup puts off the first garbage collection, when it is imported.
//
// The libraries' own initialisation fills the 4 MB at which Go first collects, so every command would pay for a
// collection before it began, and for several more while it read its file.
//
// It has to be a package with few imports, since that is what has it initialised before most of those libraries.
package startup

import (
	"os"
	"runtime"
	"runtime/debug"
)

func init() {
	if os.Getenv("GOGC") == "" {
		putOffCollection()
	}
}

// putOffCollection lets the heap reach 16 MB once. A process that lasts is collected as usual from then on.
func putOffCollection() {
	usual := debug.SetGCPercent(400)
	runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
