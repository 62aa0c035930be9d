package plan

import (
	"maps"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// callGraph says who may hold whose address. No runtime tells that, so it goes by the file and by the programs that run.
type callGraph struct {
	*planner
	specs map[string]*stack.Service
	// callees holds the services that each may have looked up. users inverts that and the dependencies.
	callees, users map[string][]string
}

// newCallGraph adds no cycle to the dependencies. What a service depends on was there first, and so has not looked
// that service up at its start: a database is no caller of its api.
func (p *planner) newCallGraph(specs map[string]*stack.Service) *callGraph {
	g := &callGraph{planner: p, specs: specs, callees: map[string][]string{}, users: map[string][]string{}}
	names, owners := slices.Sorted(maps.Keys(specs)), map[string][]string{}
	for _, name := range names {
		for _, dependency := range specs[name].Dependencies() {
			g.users[dependency] = append(g.users[dependency], name)
		}
	}
	if !slices.ContainsFunc(p.Instances, func(i stack.Instance) bool { return len(i.Attached) > 0 }) && p.Cluster == nil {
		return g
	}
	for _, name := range names {
		for _, host := range specs[name].HostNames() {
			owners[host] = append(owners[host], name)
		}
	}
	// The surer a sign, the earlier it is taken.
	for _, name := range names {
		g.add(name, slices.DeleteFunc(specs[name].Dependencies(), func(callee string) bool { return !g.mayListen(name, callee) }))
	}
	for _, name := range names {
		var mentioned []string
		for _, host := range specs[name].Mentions() {
			mentioned = append(mentioned, owners[host]...)
		}
		g.add(name, mentioned)
	}
	for _, name := range names {
		if g.isProxy(specs[name]) { // whose configuration may be in its image
			g.add(name, slices.DeleteFunc(slices.Clone(names), func(callee string) bool { return p.Cluster != nil && !hasCheck(specs[callee]) }))
		}
	}
	return g
}

func hasCheck(service *stack.Service) bool { return service != nil && service.Checks().Any() }

// mayListen asks for more than depends_on on a cluster. Only a service with no known port changes its address
// there, and most of those are never called.
func (g *callGraph) mayListen(caller, callee string) bool {
	return g.Cluster == nil || hasCheck(g.specs[callee]) || g.specs[caller].IsBuilt() || g.isProxy(g.specs[caller])
}

func (p *planner) isProxy(service *stack.Service) bool {
	if p.Cluster != nil {
		return service.LooksLikeProxy()
	}
	return slices.ContainsFunc(p.replicas[service.Name], stack.Instance.RunsProxy)
}

func (g *callGraph) add(caller string, callees []string) {
	service := g.specs[caller]
	if service.Kind() != stack.Container || service.IsJob() {
		return
	}
	var later map[string]bool
	for _, name := range callees {
		callee := g.networkOwner(g.specs[name])
		if callee == nil || callee.IsJob() || slices.Contains(g.callees[caller], callee.Name) || !g.canCall(g.networkOwner(service), callee) {
			continue
		}
		if _, declared := service.Compose.DependsOn[callee.Name]; !declared {
			if later == nil {
				later = stack.Reach([]string{caller}, func(name string) []string { return g.users[name] })
			}
			if later[callee.Name] {
				continue
			}
			g.users[callee.Name] = append(g.users[callee.Name], caller)
		}
		g.callees[caller] = append(g.callees[caller], callee.Name)
	}
}

// networkOwner returns the service whose addresses one has: itself, unless it lives in another's network.
func (g *callGraph) networkOwner(service *stack.Service) *stack.Service {
	for range len(g.specs) {
		host, shares := strings.CutPrefix(stack.Value(service).Compose.NetworkMode, types.ServicePrefix)
		if !shares {
			break
		}
		service = g.specs[host]
	}
	return service
}

func (g *callGraph) canCall(caller, callee *stack.Service) bool {
	if caller == nil || caller == callee || callee.Kind() != stack.Container {
		return false
	}
	for key := range caller.Compose.Networks {
		if _, shared := callee.Compose.Networks[key]; shared {
			return true
		}
	}
	return g.Cluster != nil
}

// leaders lists what a service has to come after.
func (g *callGraph) leaders(name string) []string {
	return slices.Concat(g.specs[name].Dependencies(), g.callees[name])
}
