package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// The race detector triples what tutti costs, and most tests take the same paths through its goroutines. So
// TUTTI_TEST_RACE=1 gives a binary with the detector only to the tests that call underRace, and "all" to every test.
var raceMode = os.Getenv("TUTTI_TEST_RACE")

var racedTests sync.Map

// underRace marks a top-level test, with its subtests, as one in which much happens at once.
func underRace(t *testing.T) { racedTests.Store(t.Name(), true) }

// tuttiFor returns the binary for a test's commands, and so for the daemon and the helpers that those start.
func tuttiFor(t *testing.T) string {
	top, _, _ := strings.Cut(t.Name(), "/")
	if _, marked := racedTests.Load(top); marked && raceMode == "1" {
		return filepath.Join(binDir, "raced", "tutti")
	}
	return filepath.Join(binDir, "tutti")
}
