package intent

import (
	"testing"

	"tutti/internal/host/proc"
)

func TestLimitComesFromTheFlagTheShellOrTheFile(t *testing.T) {
	for name, c := range map[string]struct {
		flag        int
		shell, file string
		want        int
		refused     bool
	}{
		"none":                      {},
		"the file":                  {file: "3", want: 3},
		"the shell before the file": {shell: "2", file: "3", want: 2},
		"the flag before both":      {flag: 1, shell: "many", file: "3", want: 1},
		"a flag that lifts it":      {flag: -1, shell: "2"},
		"a variable that lifts it":  {shell: "-1", file: "3"},
		"not a number":              {shell: "many", refused: true},
	} {
		caller := &Caller{Parallel: c.flag, Env: proc.Env{parallelVariable + "=" + c.shell}}
		got, err := caller.Limit(proc.Env{parallelVariable + "=" + c.file}.Get)
		if got != c.want || (err != nil) != c.refused {
			t.Errorf("%s: got %d and %v", name, got, err)
		}
	}
}
