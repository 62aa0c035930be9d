package stack

import (
	"slices"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
)

func TestServicesThatShareAnImage(t *testing.T) {
	builder, onArm := &Service{Image: "app"}, &Service{Image: "app"}
	builder.Compose.Build, onArm.Compose.Platform = &types.BuildConfig{Tags: []string{"docker.io/team/app:1"}}, "linux/arm64"
	builtOnArm := new(*onArm)
	builtOnArm.Compose.Build = builder.Compose.Build
	s := &Stack{Services: map[string]*Service{"builder": builder}}
	for name, c := range map[string]struct {
		a, b *Service
		same bool
	}{
		"a built name, spelled out":  {builder, &Service{Image: "app:latest"}, true},
		"a pulled name, spelled out": {&Service{Image: "redis"}, &Service{Image: "redis:latest"}, false},
		"another tag":                {builder, &Service{Image: "app:2"}, false},
		"with its registry":          {builder, &Service{Image: "docker.io/library/app"}, true},
		"one of its tags":            {builder, &Service{Image: "team/app:1"}, true},
		"run for another platform":   {builder, onArm, true},
		"built for another platform": {builder, builtOnArm, false},
	} {
		if same := s.ImageKey(c.a) == s.ImageKey(c.b); same != c.same {
			t.Errorf("%s: shared is %v, want %v", name, same, c.same)
		}
	}
}

func TestABuiltImageIsPulledOnlyOnPurpose(t *testing.T) {
	for _, c := range []struct {
		image, policy         string
		built, unasked, asked bool
	}{
		{image: "redis", unasked: true, asked: true},
		{image: "", built: true},
		{image: "shop-api", built: true},
		{image: "docker.io/library/nginx:1", built: true},
		{image: "team/api", built: true, asked: true},
		{image: "registry.example.com/api", built: true, asked: true},
		{image: "shop-api", policy: "missing", built: true, unasked: true, asked: true},
		{image: "shop-api", policy: "build", built: true},
	} {
		s := &Service{Image: c.image}
		if s.Compose.Image, s.Compose.PullPolicy = c.image, c.policy; c.built {
			s.Compose.Build = &types.BuildConfig{}
		}
		if s.MayPull(false) != c.unasked || s.MayPull(true) != c.asked {
			t.Errorf("%+v: got %t unasked and %t asked", c, s.MayPull(false), s.MayPull(true))
		}
	}
}

func TestServicesThatFollowANewImage(t *testing.T) {
	s := &Stack{Services: map[string]*Service{
		"base": {Image: "base"}, "app": {Image: "app", From: map[string]string{"base": "base"}}, "apart": {Image: "apart"},
		"worker": {Image: "app:latest"}, "mounter": {Image: "busybox"}, "other": {Image: "busybox"},
	}}
	for _, name := range []string{"base", "app", "apart"} {
		s.Services[name].Compose.Build = &types.BuildConfig{}
	}
	s.Services["mounter"].Compose.Volumes = []types.ServiceVolumeConfig{{Type: types.VolumeTypeImage, Source: "base"}}
	if got, want := s.Following("base"), []string{"app", "mounter", "worker"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
