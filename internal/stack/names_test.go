package stack

import (
	"maps"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
)

func TestLocalNames(t *testing.T) {
	ports := func(asked bool, targets ...uint32) *Service {
		s := &Service{Name: "web", NamesAsked: asked}
		for _, target := range targets {
			s.Compose.Ports = append(s.Compose.Ports, types.ServicePortConfig{Target: target, Protocol: "tcp"})
		}
		return s
	}
	endpoints := func(name string, all map[string]Endpoint) *Service {
		return &Service{Name: name, Tutti: Extension{Endpoints: all}}
	}
	web := Endpoint{Protocol: HTTP}
	for what, c := range map[string]struct {
		service *Service
		want    map[string]string
	}{
		"one endpoint":     {endpoints("My_API.v2", map[string]Endpoint{"http": web, "raw": {Protocol: TCP}}), map[string]string{"http": "my-api-v2.my-shop.localhost"}},
		"several":          {endpoints("a", map[string]Endpoint{"http": web, "_ui": web}), map[string]string{"http": "http.a.my-shop.localhost", "_ui": "ui.a.my-shop.localhost"}},
		"ports, unasked":   {ports(false, 80), nil},
		"a database's too": {ports(true, 80, 5432), map[string]string{"80": "web.my-shop.localhost"}},
		"several ports":    {ports(true, 80, 81), map[string]string{"80": "80.web.my-shop.localhost", "81": "81.web.my-shop.localhost"}},
	} {
		if got := c.service.LocalNames("my_shop"); !maps.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", what, got, c.want)
		}
	}
}

func TestALabelFitsDNSAndKeepsLongNamesApart(t *testing.T) {
	long := strings.Repeat("a", 70)
	if a, b := dnsLabel(long+"1"), dnsLabel(long+"2"); len(a) != 63 || a == b {
		t.Errorf("got %s and %s", a, b)
	}
	if label := dnsLabel("__"); label == "" || label[0] == '-' {
		t.Errorf("got %q", label)
	}
}
