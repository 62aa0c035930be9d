package wire

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"tutti/internal/stack"
)

func TestAProgramElsewhereGetsEveryAddressThroughATunnel(t *testing.T) {
	ports := map[string]int{"cache:6379": 1, "db:5432": 2, "auth:9000": 3, "host.docker.internal:25": 4, "mail:1025": 1025}
	// Each has the variables as the program gets them, and then the tunnels. A ~ marks one whose port is implied.
	for written, want := range map[string]string{
		"U=redis://cache":                "U=redis://127.0.0.1:1 to 127.0.0.1:16379",
		"U=postgres://db/shop":           "U=postgres://127.0.0.1:2/shop to 172.18.0.2:5432",
		"U=http://auth:9000":             "U=http://127.0.0.1:3 to 172.18.0.3:9000",
		"U=host.docker.internal:25":      "U=127.0.0.1:4 to 127.0.0.1:25",
		"DB_HOST=db|DB_PORT=5432":        "DB_HOST=127.0.0.1|DB_PORT=2 to 172.18.0.2:5432",
		"PGHOST=db":                      "PGHOST=127.0.0.1|PGPORT=2 to ~172.18.0.2:5432",
		"SMTP_HOST=mail":                 "SMTP_HOST=127.0.0.1 to ~172.18.0.4:1025",
		"AUTH_HOST=auth":                 "AUTH_HOST=auth lacks auth",
		"U=http://stopped:80|DB_USER=db": "DB_USER=db|U=http://stopped:80 lacks stopped",
	} {
		peers := map[string]Peer{
			"cache":   {Service: "cache", Ports: map[int]string{6379: "127.0.0.1:16379"}, Direct: "172.18.0.9"},
			"db":      {Service: "db", Ports: map[int]string{5432: ""}, Direct: "172.18.0.2"},
			"auth":    {Service: "auth", Direct: "172.18.0.3"},
			"mail":    {Service: "mail", Ports: map[int]string{1025: ""}, Direct: "172.18.0.4"},
			"stopped": {Service: "stopped"},
		}
		tunnels, variables := &Tunnels{Ports: ports, Needed: map[string]Tunnel{}}, map[string]string{}
		tunnels.behindAll(peers)
		for entry := range strings.SplitSeq(written, "|") {
			key, value, _ := strings.Cut(entry, "=")
			variables[key] = value
		}
		view := ViewFromHost("api", variables, peers)
		var entries []string
		for _, key := range slices.Sorted(maps.Keys(view.Variables)) {
			entries = append(entries, key+"="+view.Variables[key])
		}
		got := strings.Join(entries, "|")
		for _, tunnel := range tunnels.Needed {
			got += " to " + map[bool]string{true: "~"}[tunnel.Implied] + tunnel.Address
		}
		for _, service := range view.Unreachable {
			got += " lacks " + service
		}
		if got != want || len(view.Transient) > 0 {
			t.Errorf("%s gives %s, with the transient %v; want %s", written, got, view.Transient, want)
		}
	}
}

func TestAReferenceLeadsThroughATunnel(t *testing.T) {
	api, auth := &stack.Service{Name: "api"}, &stack.Service{Name: "auth"}
	auth.Tutti.Endpoints = map[string]stack.Endpoint{"http": {Port: 80, Protocol: stack.HTTP}}
	api.Tutti.Environment = map[string]stack.Template{"URL": {{Name: "auth", Path: "url"}}, "AUTH_PORT": {{Name: "auth", Path: "port"}}}
	w := World{Specs: map[string]*stack.Service{"api": api, "auth": auth}, Tunnels: &Tunnels{Ports: map[string]int{"auth:80": 7}, Needed: map[string]Tunnel{}}}
	w.Source = func(_ *stack.Service, name string) Source {
		return Source{Spec: w.Specs[name], Addresses: map[string]stack.Address{"http": stack.LoopbackAddress(stack.HTTP, 20080)}}
	}
	values, err := w.Supply(api, true)
	if diff := cmp.Diff(map[string]string{"URL": "http://127.0.0.1:7", "AUTH_PORT": "7"}, values); diff != "" || err != nil {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
	if diff := cmp.Diff(map[string]Tunnel{"auth:80": {Service: "auth", Port: 80, Address: "127.0.0.1:20080"}}, w.Tunnels.Needed); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
