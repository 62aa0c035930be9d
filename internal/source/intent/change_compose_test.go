package intent

import (
	"fmt"
	"testing"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
)

func TestInComposesPlaceDownDeletesOnlyTheVolumesOfActiveServices(t *testing.T) {
	const file = `{services: {web: {image: web, volumes: ["used:/d"]}, db: {image: db, profiles: [x], volumes: ["off:/d"]}}, volumes: {used: , off: , unused: }}`
	for asCompose, want := range map[bool]string{false: "[shop_off shop_unused shop_used] []", true: "[shop_used] [shop_off shop_unused]"} {
		caller, _ := inShop(t, file, composefile.Options{})
		caller.AsCompose = asCompose
		must(t, caller.OnStack(t.Context(), false, func(at Place) error {
			wanted, err := caller.Change(t.Context(), at, core.Request{Kind: core.Down, Volumes: true})
			must(t, err)
			if got := fmt.Sprint(wanted.Request.Declared.Volumes, wanted.Request.Declared.External); got != want {
				t.Errorf("as Compose: %t; the volumes that go and that stay are %s", asCompose, got)
			}
			return nil
		}))
	}
}
