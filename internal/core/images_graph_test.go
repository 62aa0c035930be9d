package core

import (
	"fmt"
	"slices"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func TestUnselectedBuildersAreTheSourcesOfTheirImages(t *testing.T) {
	base := stack.Builder{Image: "base", Build: &types.BuildConfig{}}
	app := stack.Builder{Image: "app", Build: &types.BuildConfig{}, From: map[string]string{"base": "base"}}
	assets := stack.Builder{Image: "assets", Build: &types.BuildConfig{}}
	worker := &stack.Service{Name: "worker", Image: "app:latest", Builders: map[string]stack.Builder{"app": app, "assets": assets, "base": base}}
	worker.Compose.Volumes = []types.ServiceVolumeConfig{{Type: types.VolumeTypeImage, Source: "assets"}}

	images, err := imagesOf(&stack.Stack{Services: map[string]*stack.Service{"worker": worker}})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, i := range images {
		got = append(got, fmt.Sprintf("%s: %d users, required %t, for %s", i.source.Name, len(i.users), i.required, i.neededBy))
	}
	want := []string{"assets: 0 users, required true, for worker", "app: 1 users, required true, for worker", "base: 0 users, required false, for worker"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
