package doctor

import (
	"path/filepath"
	"testing"

	"tutti/internal/target"
)

func TestAnAbsentEngineIsAProblemOnlyWhereItIsWanted(t *testing.T) {
	absent := target.Connection{Host: "unix://" + filepath.Join(t.TempDir(), "s")}
	for _, c := range []struct {
		named bool
		users []string
		want  Level
	}{{false, nil, Note}, {true, nil, Problem}, {false, []string{"shop"}, Problem}} {
		if got := engineCheck("", absent, c.named, c.users).look(t.Context()); len(got) != 1 || got[0].level != c.want || got[0].hint == "" {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
