package docker

import (
	"slices"
	"testing"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

func TestALinkLeadsToEveryReplica(t *testing.T) {
	c := driver.Creation{Project: stack.Project{Name: "shop"}, Service: &stack.Service{}, Index: 1, Peers: func(string) []stack.Instance {
		return []stack.Instance{{Name: "shop-db-1"}, {Name: "shop-db-2"}}
	}}
	c.Service.Compose.Links = []string{"db:alias"}
	want := []string{"shop-db-1:alias", "shop-db-1:db-1", "shop-db-1:shop-db-1", "shop-db-2:alias", "shop-db-2:db-1", "shop-db-2:shop-db-1"}
	if got := links(c); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
