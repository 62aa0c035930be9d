package forward

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"

	"tutti/internal/core"
	"tutti/internal/server"
	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/session"
)

// Routes take connections to a stack's services.
type Routes interface {
	// Follow learns where the services are now, and returns the status with the ports that can be forwarded.
	Follow(core.Status) core.Status
	Carrier
}

// Carrier takes one connection to a service.
type Carrier interface {
	Serve(ctx context.Context, caller net.Conn, service string, forward stack.Forward) error
}

// ToCluster sends each connection to a pod that is ready then, so the addresses outlast updates.
func ToCluster(ref core.Ref) Routes {
	return &clusterRoutes{client: cluster.New(*ref.Cluster, ref.Env)}
}

type clusterRoutes struct {
	client *cluster.Client
	// forwarders holds one for each service.
	forwarders sync.Map
}

func (r *clusterRoutes) forwarder(service string) *session.Forwarder {
	known, _ := r.forwarders.LoadOrStore(service, session.NewForwarder(r.client))
	return known.(*session.Forwarder)
}

func (r *clusterRoutes) Follow(status core.Status) core.Status {
	ready := map[string][]string{}
	for _, service := range status.Services {
		r.forwarder(service.Name)
		for _, instance := range service.Instances {
			if instance.State.Up() {
				ready[service.Name] = append(ready[service.Name], instance.Name)
			}
		}
	}
	for service, forwarder := range r.forwarders.Range {
		forwarder.(*session.Forwarder).Use(ready[service.(string)])
	}
	return status
}

func (r *clusterRoutes) Serve(ctx context.Context, caller net.Conn, service string, forward stack.Forward) error {
	return r.forwarder(service).Serve(ctx, caller, forward.Port)
}

// ToServer gives each endpoint and published port the number that it has on the server.
func ToServer(link *server.Link) Routes { return &serverRoutes{link: link} }

// bookOf keeps the ports of a server's stack apart from those of a local stack of that name.
func bookOf(link *server.Link, stackID string) string {
	return stackID + "@" + stack.DigestOf(link.Target.ServerAccess)[2:14]
}

type serverRoutes struct {
	link *server.Link
	// addresses holds where the server reaches each forwarded port.
	addresses sync.Map
}

func (r *serverRoutes) Follow(status core.Status) core.Status {
	status.ID = bookOf(r.link, status.ID)
	status.Services = slices.Clone(status.Services)
	for i := range status.Services {
		service := &status.Services[i]
		add := func(forward stack.Forward, address string) {
			if !slices.ContainsFunc(service.Forwards, func(other stack.Forward) bool { return other.Publish == forward.Publish }) {
				service.Forwards = append(service.Forwards, forward)
				r.addresses.Store(forwarded{service.Name, forward}, address)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(service.Endpoints)) {
			if at := service.Endpoints[name]; at.Host == "127.0.0.1" {
				protocol := stack.TCP
				if at.URL == stack.LoopbackAddress(stack.HTTP, at.Port).URL {
					protocol = stack.HTTP
				}
				add(stack.Forward{Name: name, Port: at.Port, Protocol: protocol, Publish: at.Port}, stack.Loopback(at.Port))
			}
		}
		for _, instance := range service.Instances {
			for _, port := range instance.Ports {
				if port.Published != 0 && port.Protocol == "tcp" && !port.Internal {
					name := stack.PortName("tcp", port.Published)
					add(stack.Forward{Name: name, Port: port.Target, Protocol: stack.TCP, Publish: port.Published}, port.Address())
				}
			}
		}
	}
	return status
}

func (r *serverRoutes) Serve(_ context.Context, caller net.Conn, service string, forward stack.Forward) error {
	address, _ := r.addresses.Load(forwarded{service, forward}) // Follow has stored it
	return r.link.Forward(caller, "tcp", address.(string))
}
