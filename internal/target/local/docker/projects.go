package docker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// Projects lists the Compose projects on an engine, whichever tool started them.
func Projects(ctx context.Context, connection target.Connection) ([]target.Found, error) {
	d, err := New(connection, "", nil)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	bounded, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	listed, err := d.api().containers(bounded, make(client.Filters).Add("label", labelOneOff+"=False"))
	projects := map[string]target.Found{}
	for _, c := range listed {
		name := c.Labels[labelProject]
		if name == "" || !isInstance(c.Labels) {
			continue
		}
		if _, seen := projects[name]; !seen {
			projects[name] = target.Found{Name: name, Origin: originOf(c.Labels), Phases: map[stack.Phase]int{}}
		}
		projects[name].Phases[phaseOf(&container.State{Status: c.State})]++
	}
	return slices.Collect(maps.Values(projects)), d.unreachable(ctx, err)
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
