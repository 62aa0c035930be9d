package stack

import (
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
)

func TestServicesThatShareAnImage(t *testing.T) {
	builder, onArm := &Service{Image: "app"}, &Service{Image: "app"}
	builder.Compose.Build, onArm.Compose.Platform = &types.BuildConfig{}, "linux/arm64"
	s := &Stack{Services: map[string]*Service{"builder": builder}}
	for name, c := range map[string]struct {
		a, b *Service
		same bool
	}{
		"a built name, spelled out":  {builder, &Service{Image: "app:latest"}, true},
		"a pulled name, spelled out": {&Service{Image: "redis"}, &Service{Image: "redis:latest"}, false},
		"another tag":                {builder, &Service{Image: "app:2"}, false},
		"another platform":           {builder, onArm, false},
	} {
		if same := s.ImageKey(c.a) == s.ImageKey(c.b); same != c.same {
			t.Errorf("%s: shared is %v, want %v", name, same, c.same)
		}
	}
}
