package docker

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"
	"golang.org/x/sync/errgroup"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// census is what is known of an engine's Compose containers. It is kept from one listing of projects to the next, for
// as long as events keep it true.
type census struct {
	mu sync.Mutex
	// driver is nil unless its stream of events is open.
	driver  *Driver
	members map[string]member
	// elsewhere is set for an engine that has turned out to have another clock.
	elsewhere bool
}

type member struct {
	labels map[string]string
	phase  stack.Phase
}

// censuses holds one for each engine, by its host.
var censuses sync.Map

// Projects lists the Compose projects on an engine, whichever tool started them.
func Projects(ctx context.Context, connection target.Connection) ([]target.Found, error) {
	known, _ := censuses.LoadOrStore(connection.Host, &census{})
	c := known.(*census)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.catchUp(ctx) {
		if err := c.list(ctx, connection); err != nil {
			return nil, err
		}
	}
	projects := map[string]target.Found{}
	for _, id := range slices.Sorted(maps.Keys(c.members)) {
		m := c.members[id]
		name := m.labels[labelProject]
		if _, seen := projects[name]; !seen {
			projects[name] = target.Found{Name: name, Origin: originOf(m.labels), Phases: map[stack.Phase]int{}}
		}
		projects[name].Phases[m.phase]++
	}
	return slices.Collect(maps.Values(projects)), nil
}

func isMember(labels map[string]string) bool {
	return labels[labelProject] != "" && labels[labelOneOff] == "False" && isInstance(labels)
}

func (c *census) list(ctx context.Context, connection target.Connection) error {
	if c.driver != nil {
		c.driver.Close()
	}
	c.driver, c.members = nil, map[string]member{}
	d, err := New(connection, "", nil)
	if err != nil {
		return err
	}
	err = d.link.changes.relist(func() error {
		pinging, cancel := context.WithTimeout(ctx, censusTimeout)
		defer cancel()
		if err := d.ping(pinging); err != nil {
			return err
		}
		limit := timeout
		if d.onPodman() {
			limit = endurance
		}
		bounded, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		if d.mayReplay() && !c.elsewhere {
			c.driver = d
			defer context.AfterFunc(bounded, d.Close)() // an engine that hangs does not open the stream either
			stream := d.api().Events(d.lifetime, client.EventsListOptions{Filters: changeEvents().Add("label", labelProject)})
			go followUntilStale(d, stream)
		}
		listed, err := d.api().containers(bounded, make(client.Filters).Add("label", labelOneOff+"=False"))
		for _, summary := range listed {
			if isMember(summary.Labels) {
				c.members[summary.ID] = member{summary.Labels, phaseOf(&container.State{Status: summary.State})}
			}
		}
		return err
	})
	if err != nil || c.driver == nil {
		d.Close()
	}
	return d.unreachable(ctx, err)
}

// censusTimeout keeps an engine that hangs from holding up the list of tutti's own stacks. One that answers a ping is
// only busy, and gets its usual time.
const censusTimeout = 3 * time.Second

// followUntilStale closes the driver once so much has changed that the next census has to list anyway.
func followUntilStale(d *Driver, stream client.EventsResult) {
	defer d.link.changes.invalidate()
	defer d.Close()
	heard := 0
	_ = eachEvent(stream, func(message events.Message) { // a listing follows its end
		if d.link.changes.note(message); heard == trustedEvents {
			d.Close()
		}
		heard++
	})
}

// catchUp inspects the containers that events have named, and reports whether that has made the census current.
func (c *census) catchUp(ctx context.Context) bool {
	d := c.driver
	if d == nil || d.lifetime.Err() != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	facts, err := d.Facts(ctx)
	if c.elsewhere = err == nil && !facts.SharesMachine; !facts.SharesMachine {
		return false
	}
	return d.link.changes.replay(ctx, d.api(), func(changes map[string]change) error {
		var mu sync.Mutex
		var looks errgroup.Group
		looks.SetLimit(looksAtOnce)
		for id, change := range changes {
			if !isMember(change.labels) {
				continue
			}
			looks.Go(func() (err error) {
				var found client.ContainerInspectResult
				if !change.gone {
					found, err = d.api().ContainerInspect(ctx, id, client.ContainerInspectOptions{})
				}
				mu.Lock()
				defer mu.Unlock()
				if delete(c.members, id); err == nil && !change.gone {
					c.members[id] = member{found.Container.Config.Labels, phaseOf(found.Container.State)}
				}
				return ignoreAbsent(err)
			})
		}
		return looks.Wait()
	})
}

// WatchProjects calls changed once it listens, and whenever a container of any project changes its phase.
func WatchProjects(ctx context.Context, connection target.Connection, changed func(project string)) error {
	d, err := New(connection, "", nil)
	if err != nil {
		return err
	}
	defer d.Close()
	filters := make(client.Filters).Add("type", "container").Add("label", labelProject).Add("event", "create", "start", "die", "pause", "unpause", "destroy", "remove")
	stream := d.api().Events(ctx, client.EventsListOptions{Filters: filters})
	changed("")
	return d.unreachable(ctx, eachEvent(stream, func(message events.Message) { changed(message.Actor.Attributes[labelProject]) }))
}
