package tritontest

import (
	"cmp"
	"context"
	"crypto/rand"
	"reflect"
	"strings"
	"sync"

	cerrdefs "github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

// The stand-in's own labels, which it shows to no one.
const (
	ownerLabel = "tritontest.owner"
	portsLabel = "tritontest.ports"
)

// engine is the real one behind a data centre.
type engine struct {
	centre *DataCentre
	api    *client.Client
	owner  string
	ctx    context.Context
	work   sync.WaitGroup
	// syncing keeps an old look at a container from overwriting a new one, and guards runs, their start times.
	syncing sync.Mutex
	runs    map[string]string
	// containers holds their ids by those of their machines.
	containers sync.Map
}

func newEngine(d *DataCentre, socket string) *engine {
	api, err := client.New(client.WithHost("unix://" + socket))
	must(d.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	e := &engine{centre: d, api: api, owner: rand.Text(), ctx: ctx, runs: map[string]string{}}
	own := make(client.Filters).Add("label", ownerLabel+"="+e.owner)
	stream := api.Events(ctx, client.EventsListOptions{Filters: own.Clone().Add("type", "container").Add("event", "start", "die", "rename", "destroy")})
	e.work.Go(func() {
		for {
			select {
			case message := <-stream.Messages:
				e.sync(message.Actor.ID)
			case <-stream.Err:
				return
			}
		}
	})
	d.t.Cleanup(func() {
		defer api.Close()
		defer e.work.Wait()
		defer cancel()
		containers, err := api.ContainerList(ctx, client.ContainerListOptions{All: true, Filters: own})
		must(d.t, err)
		for _, c := range containers.Items {
			_, _ = api.ContainerRemove(ctx, c.ID, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true}) // it may be going already
		}
		volumes, err := api.VolumeList(ctx, client.VolumeListOptions{Filters: own})
		must(d.t, err)
		for _, v := range volumes.Items {
			_, _ = api.VolumeRemove(ctx, v.Name, client.VolumeRemoveOptions{}) // likewise
		}
	})
	return e
}

func tagsOf(labels map[string]string) map[string]any {
	tags := map[string]any{"sdc_docker": true}
	for key, value := range labels {
		if strings.HasPrefix(key, "triton.") {
			tags[key] = value
		} else if !strings.HasPrefix(key, "tritontest.") {
			tags[labelPrefix+key] = value
		}
	}
	return tags
}

// A zone that waits to restart is simply stopped.
func isRunning(state *container.State) bool { return state.Running && !state.Restarting }

func addressOf(c container.InspectResponse) string {
	for _, settings := range c.NetworkSettings.Networks {
		if settings.IPAddress.IsValid() {
			return settings.IPAddress.String()
		}
	}
	return ""
}

// sync brings a container's machine up to date.
func (e *engine) sync(id string) {
	e.syncing.Lock()
	defer e.syncing.Unlock()
	result, err := e.api.ContainerInspect(e.ctx, id, client.ContainerInspectOptions{})
	d, c := e.centre, result.Container
	d.mu.Lock()
	defer d.mu.Unlock()
	last := d.actual(uuidOf(id))
	if cerrdefs.IsNotFound(err) && last.ID != "" {
		d.pass(last.ID, "deleted")
	}
	if err != nil {
		return
	}
	m := Machine{
		ID: uuidOf(id), Name: c.Name[1:], State: "stopped", Docker: true, Tags: tagsOf(c.Config.Labels), PrimaryIP: cmp.Or(addressOf(c), last.PrimaryIP),
	}
	if m.PrimaryIP != "" {
		m.IPs = []string{m.PrimaryIP}
	}
	if e.containers.Store(m.ID, id); last.ID == "" {
		first := m
		first.State = "provisioning"
		d.record(first, -d.faults.Lag/2)
	}
	if isRunning(c.State) {
		m.State = "running"
	}
	if !reflect.DeepEqual([]string{m.Name, m.State, c.State.StartedAt}, []string{last.Name, last.State, e.runs[id]}) {
		d.record(m, 0)
	}
	e.runs[id] = c.State.StartedAt
}

// act carries out one of CloudAPI's actions, unless the machine is no container.
func (e *engine) act(machine, action string) bool {
	found, isContainer := e.containers.Load(machine)
	if isContainer {
		// What fails shows in the machine's state alone, as with a job.
		e.work.Go(func() {
			switch id := found.(string); action {
			case "start":
				_, _ = e.api.ContainerStart(e.ctx, id, client.ContainerStartOptions{})
			case "stop":
				_, _ = e.api.ContainerStop(e.ctx, id, client.ContainerStopOptions{})
			default:
				_, _ = e.api.ContainerRemove(e.ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
			}
		})
	}
	return isContainer
}
