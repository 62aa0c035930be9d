package docker

import "testing"

func TestAnInterfaceIsFoundByItsName(t *testing.T) {
	for name, want := range map[string]bool{"lo": true, "br-000000000000": false, "br-": false, "longer-than-any-can-be": false} {
		if hasInterface(name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
}
