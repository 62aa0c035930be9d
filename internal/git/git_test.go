package git

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"tutti/internal/host/proc"
)

func TestAHooksRepositoryIsLeftAlone(t *testing.T) {
	hooks, own := filepath.Join(t.TempDir(), "hooks"), t.TempDir()
	env := proc.Env{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=/dev/null"}
	for _, variable := range ownVariables {
		env = append(env, variable+"="+hooks)
	}
	if _, err := (Program{Env: env, Timeout: time.Minute, Attended: true}).Line(t.Context(), "init", "--quiet", "--bare", own); err != nil {
		t.Fatal(err)
	}
	program := Program{Env: env, Bare: own, Timeout: time.Minute}
	id, err := program.Run(t.Context(), []byte("text"), "hash-object", "-w", "--stdin")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(filepath.Join(own, "objects", string(id[:2]))); err != nil {
		t.Errorf("the object is not in its own repository: %v", err)
	}
	if _, err := os.Stat(hooks); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the hook's repository has been touched: %v", err)
	}
	if _, err := program.Line(t.Context(), "cat-file", "-p", "absent"); !Says(err, "not a valid object name") {
		t.Errorf("an unknown object gives: %v", err)
	}
}
