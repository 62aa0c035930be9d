package stack

import (
	"slices"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"
)

func TestDiffSpellsFieldsAsTheFileDoes(t *testing.T) {
	edited := containerService().WithReplicas(2)
	edited.ImageID, edited.Tutti.Lazy = "sha256:fedcba9876543210", true
	edited.Compose.Command = types.ShellCommand{"serve -v"}
	edited.Compose.Environment = types.MappingWithEquals{"MODE": new(""), "NEW": new("n")}
	edited.Compose.HealthCheck.Interval = new(types.Duration(time.Minute))
	edited.Compose.Ports[0].Published = "9090"
	edited.Files[0].Content, edited.Files[0].Digest = "hunter3", "d2"
	want := []Change{
		{"command", `["serve" "-v"]`, `["serve -v"]`},
		{"environment.MODE", "a", `""`},
		{"environment.NEW", "", "n"},
		{"environment.UNSET", "(set)", ""},
		{"healthcheck.interval", "5s", "1m0s"},
		{"image.id", "0123456789ab", "fedcba987654"},
		{"ports.0.published", "8080", "9090"},
		{"replicas", "1", "2"},
		{"secrets.key.content", Hidden, Hidden},
		{"x-tutti.eager", "", "false"},
	}
	if diff := cmp.Diff(want, Diff(containerService(), edited)); diff != "" {
		t.Error(diff)
	}
}

func TestMask(t *testing.T) {
	for field, hidden := range map[string]bool{
		"environment.KEY": true, "build.args.TOKEN": true, "command": true, "entrypoint": true, "healthcheck.test": true,
		"x-tutti.process.command": true, "post_start.0.environment.KEY": true, "labels.auth": true,
		"logging.options.token": true, "volume.data.driver_opts.o": true, "build.dockerfile_inline": true,
		"image": false, "replicas": false, "ports.0.published": false,
	} {
		changes := []Change{{field, "old", "new"}, {field, "", "new"}}
		want := slices.Clone(changes)
		if hidden {
			want = []Change{{field, Hidden, Hidden}, {field, "", Hidden}}
		}
		if got := Mask(changes); !slices.Equal(got, want) || changes[0].To != "new" {
			t.Errorf("got %v from %v, want %v", got, changes, want)
		}
	}
}
