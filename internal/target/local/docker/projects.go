package docker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// Projects lists the Compose projects on the engine, whichever tool started them.
func (d *Driver) Projects(ctx context.Context) ([]target.Found, error) {
	bounded, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	listed, err := d.api().ContainerList(bounded, client.ContainerListOptions{All: true, Filters: make(client.Filters).Add("label", labelOneOff+"=False")})
	projects := map[string]target.Found{}
	for _, c := range listed.Items {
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
func (d *Driver) WatchProjects(ctx context.Context, changed func(project string)) error {
	filters := make(client.Filters).Add("type", "container").Add("label", labelProject).Add("event", "create", "start", "die", "pause", "unpause", "destroy", "remove")
	stream := d.api().Events(ctx, client.EventsListOptions{Filters: filters})
	for changed(""); ; {
		select {
		case message := <-stream.Messages:
			changed(message.Actor.Attributes[labelProject])
		case err := <-stream.Err:
			return d.unreachable(ctx, err)
		}
	}
}
