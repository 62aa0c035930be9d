package docker

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func TestWhoCannotReadAFile(t *testing.T) {
	for _, c := range []struct {
		user   string
		owner  uint32
		mode   fs.FileMode
		cannot bool
	}{
		{"", 1000, 0o600, false}, {"root", 1000, 0o600, false}, {"0:5", 1000, 0o600, false}, {"1000:1000", 1000, 0o600, false},
		{"5", 1000, 0o640, false}, {"5", 1000, 0o604, false}, {"node", 1000, 0o600, false},
		{"5", 1000, 0o600, true}, {"node:node", 0, 0o400, true},
	} {
		if got := cannotRead(c.user, c.owner, c.mode); got != c.cannot {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAFileIsNeverCopiedIntoAMount(t *testing.T) {
	file := stack.File{Secret: true, Path: filepath.Join(t.TempDir(), "key"), Target: "/run/secrets/key"}
	if err := os.WriteFile(file.Path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	bind := func(target string) types.ContainerSpec {
		return types.ContainerSpec{Volumes: []types.ServiceVolumeConfig{{Type: types.VolumeTypeBind, Target: target}}}
	}
	for _, c := range []struct {
		spec   types.ContainerSpec
		copied bool
	}{
		{types.ContainerSpec{}, true},
		{bind("/run/secrets/k"), true},
		{bind("/run/secrets/"), false},
		{types.ContainerSpec{Tmpfs: []string{"/var/run:size=1m"}}, false},
		{types.ContainerSpec{VolumesFrom: []string{"other"}}, false},
		{types.ContainerSpec{ReadOnly: true}, false},
	} {
		service := &stack.Service{}
		service.Compose.ContainerSpec = c.spec
		service.Compose.User = strconv.Itoa(os.Getuid() + 1)
		if needsCopy(service, file) != c.copied || staysUnreadable(service, file) == c.copied {
			t.Errorf("with %v, %v and %v, whether it is copied is not %t", c.spec.Volumes, c.spec.Tmpfs, c.spec.VolumesFrom, c.copied)
		}
	}
}
