package wire

import (
	"slices"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func TestOnlyStacksThatMayCallANameGetItsRelay(t *testing.T) {
	container := func(name string, change func(*stack.Service)) *stack.Service {
		s := &stack.Service{Name: name, Networks: map[string]types.NetworkConfig{"default": {Name: "shop_default"}}}
		s.Compose.Networks = map[string]*types.ServiceNetworkConfig{"default": nil}
		change(s)
		return s
	}
	endpoint := func(s *stack.Service) { s.Tutti.Endpoints = map[string]stack.Endpoint{"http": {Protocol: stack.HTTP}} }
	calling := func(url string) *stack.Service {
		return container("client", func(s *stack.Service) { s.Compose.Command = []string{"get", url} })
	}
	web, plain, own := container("web", endpoint), calling("nothing"), []string{"web.shop.localhost"}
	asked := container("web", func(s *stack.Service) { endpoint(s); s.NamesAsked = true })
	sealed := container("client", func(s *stack.Service) { s.Networks["default"] = types.NetworkConfig{Internal: true} })
	host := &stack.Service{Name: "web", Tutti: stack.Extension{Process: &stack.HostCommand{}, Endpoints: web.Tutti.Endpoints}}
	off := func(s *stack.Service) *stack.Service {
		s = new(*s)
		s.NamesOff = true
		return s
	}
	for what, c := range map[string]struct {
		services      []*stack.Service
		onServer, app bool
		want          []string
	}{
		"no names":                       {services: []*stack.Service{plain}},
		"a lone service":                 {services: []*stack.Service{web}},
		"a lone service that asks":       {services: []*stack.Service{asked}, want: own},
		"another container":              {services: []*stack.Service{web, plain}, want: own},
		"on a server":                    {services: []*stack.Service{web, plain}, onServer: true},
		"names: false":                   {services: []*stack.Service{off(web), off(calling("https://id.auth.localhost:12001/"))}},
		"a catalog's app":                {services: []*stack.Service{asked, plain}, app: true},
		"an internal network":            {services: []*stack.Service{host, sealed}},
		"another stack's name":           {services: []*stack.Service{calling("https://id.auth.localhost:12001/")}, want: []string{"id.auth.localhost"}},
		"a name of the user's own proxy": {services: []*stack.Service{calling("http://id.auth.localhost:8080/")}},
	} {
		w := World{Specs: map[string]*stack.Service{}}
		for _, s := range c.services {
			w.Specs[s.Name] = s
		}
		ports := func() map[string]int { return map[string]int{"http": 12000, "https": 12001} }
		b, needed := w.NamesBridge(stack.Project{Name: "shop", OnServer: c.onServer, Confined: c.app}, c.services, ports)
		if got := stack.Value(b.Attachments["default"]).Aliases; needed != (c.want != nil) || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v and %v, want %v", what, needed, got, c.want)
		}
	}
}
