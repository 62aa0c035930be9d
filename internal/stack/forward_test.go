package stack

import (
	"slices"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
)

func TestEachWayInIsForwardedOnce(t *testing.T) {
	var s Service
	s.Tutti.Endpoints = map[string]Endpoint{"http": {Port: 80, Publish: 8080, Protocol: HTTP}}
	s.Compose.Ports = []types.ServicePortConfig{
		{Target: 80, Published: "8080"}, {Target: 80}, {Target: 53, Published: "53", Protocol: "udp"},
		{Target: 5432}, {Target: 5432, Published: "15432"}, {Name: "admin", Target: 9000, Published: "9000-9005"},
	}
	want := []Forward{{"http", 80, HTTP, 8080}, {"tcp-5432", 5432, TCP, 0}, {"tcp-5432-15432", 5432, TCP, 15432}, {"admin", 9000, TCP, 9000}}
	if got := s.Forwards(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
