package local

import (
	"context"
	"errors"
	"os"
	"strings"

	"tutti/internal/target/local/docker"
)

// What runs can outlast what was stored of it, when the database or the whole state folder is lost.

// inheritPorts remembers the ports that the gateway serves for services that have no placement, so that they keep
// their addresses. Their routes stay as they are until the next `up` or `down`. The caller holds syncing.
func (r *router) inheritPorts() (err error) {
	before := r.all()
	for name, route := range r.pushed {
		service, endpoint, _ := strings.Cut(name, "/")
		if p := before[service]; route.Port == 0 || p.served() || len(p.all()) > 0 {
			continue
		}
		err = errors.Join(err, r.change(service, func(p *placement) {
			p.Endpoints = p.all()
			p.Endpoints[endpoint] = address{Port: route.Port, Protocol: route.Protocol}
		}))
	}
	return err
}

// dropCutOffRelays removes the relays whose mounted folders have been deleted, for `up` to make them again.
func (t *Target) dropCutOffRelays(ctx context.Context) error {
	if _, err := os.Stat(t.programDir()); err == nil || t.docker() == nil || !t.routes.servesSockets() {
		return nil
	}
	return t.docker().RemoveRelays(ctx, docker.AnyRelay, "")
}

func (r *router) servesSockets() bool {
	r.syncing.Lock()
	defer r.syncing.Unlock()
	for _, route := range r.pushed {
		if route.Socket != "" {
			return true
		}
	}
	return false
}
