package cli

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/cli/cli/command/formatter"
	"github.com/docker/go-units"
	"github.com/moby/moby/api/types/container"

	"tutti/internal/core"
	"tutti/internal/stack"
)

// composeRow is an instance in the shape of `docker compose ps --format json`.
type composeRow struct {
	Command, CreatedAt, Engine                                             string
	ExitCode                                                               int
	Health, ID, Image, Labels, LocalVolumes, Mounts, Name, Names, Networks string
	Ports, Project                                                         string
	Publishers                                                             []publisher
	RunningFor, Service, Size, State, Status                               string

	labels map[string]string
}

type publisher struct {
	URL                       string
	TargetPort, PublishedPort int
	Protocol                  string
}

// Label is for templates.
func (r composeRow) Label(name string) string { return r.labels[name] }

// namedFormats are the templates that --format has a word for.
var namedFormats = map[string]string{
	"table": "table {{.Name}}\t{{.Image}}\t{{.Command}}\t{{.Service}}\t{{.RunningFor}}\t{{.Status}}\t{{.Ports}}",
	"raw": "container_id: {{.ID}}\nimage: {{.Image}}\ncommand: {{.Command}}\ncreated_at: {{.CreatedAt}}\nstate: {{.State}}\nstatus: {{.Status}}\n" +
		"names: {{.Names}}\nlabels:{{pad .Labels 1 0}}\nports:{{pad .Ports 1 0}}\n",
}

// asCompose returns what Compose would print.
func (f *psFlags) asCompose(status core.Status) (string, error) {
	var rows []composeRow
	for _, service := range status.Services {
		for _, instance := range slices.Concat(service.Instances, service.OneOffs) {
			if instance.State == stack.Unknown {
				return "", &stack.UnreachableError{Message: instance.Reason}
			}
			shown := f.all || len(f.statuses) > 0 || instance.Live() && !instance.OneOff
			if shown && f.matches(instance.Phase, instance.State) && (f.orphans || !service.Orphan) {
				rows = append(rows, f.composeRow(status.Stack, instance))
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b composeRow) int { return cmp.Compare(a.Name, b.Name) })
	switch {
	case f.quiet:
		return formatRows("{{.ID}}", rows)
	case f.services:
		listed := map[string]bool{}
		return formatRows("{{.Service}}", slices.DeleteFunc(rows, func(row composeRow) (again bool) {
			again, listed[row.Service] = listed[row.Service], true
			return again
		}))
	}
	return formatRows(cmp.Or(namedFormats[f.format], f.format), rows)
}

func (f *psFlags) composeRow(project string, instance core.InstanceStatus) composeRow {
	details := stack.Value(instance.Details)
	row := composeRow{
		ID: instance.ID, Name: instance.Name, Names: instance.Name, Project: project, Service: instance.Service, Image: instance.Image,
		CreatedAt: instance.CreatedAt.Local().Truncate(time.Second).String(), RunningFor: units.HumanDuration(time.Since(instance.CreatedAt)) + " ago",
		State: string(instance.Phase), Status: dockerStatus(instance.Instance), Size: "0B",
		Networks: strings.Join(details.Networks, ","), Publishers: []publisher{}, labels: details.Labels,
	}
	if instance.Phase == stack.PhaseRunning {
		row.Health = string(instance.Health)
	} else if !instance.Live() {
		row.ExitCode = instance.ExitCode
	}
	shorten := func(s string, width int) string {
		if f.noTrunc {
			return s
		}
		return formatter.Ellipsis(s, width)
	}
	if !f.noTrunc && !f.quiet {
		row.ID = stack.ShortID(row.ID)
	}
	var words, mounts []string
	for _, word := range details.Command {
		if strings.Contains(word, " ") {
			word = "'" + word + "'"
		}
		words = append(words, word)
	}
	volumes := 0
	for _, mount := range details.Mounts {
		if mounts = append(mounts, shorten(mount.Source, 15)); mount.Volume {
			volumes++
		}
	}
	var ports []container.PortSummary
	for _, port := range instance.Ports {
		if instance.Phase != stack.PhaseRunning && instance.Phase != stack.PhasePaused {
			break
		}
		row.Publishers = append(row.Publishers, publisher{port.HostIP, port.Target, port.Published, port.Protocol})
		address, _ := netip.ParseAddr(port.HostIP) // one that is not published has none
		ports = append(ports, container.PortSummary{IP: address, PrivatePort: uint16(port.Target), PublicPort: uint16(port.Published), Type: port.Protocol})
	}
	row.Command, row.LocalVolumes = strconv.Quote(shorten(strings.Join(words, " "), 20)), strconv.Itoa(volumes)
	row.Labels, row.Mounts, row.Ports = strings.Join(assignments(details.Labels), ","), strings.Join(mounts, ","), formatter.DisplayablePorts(ports)
	return row
}

func dockerStatus(instance stack.Instance) string {
	since := func(t time.Time) string { return units.HumanDuration(time.Since(t)) }
	switch instance.Phase {
	case stack.PhaseCreated:
		return "Created"
	case stack.PhaseExited:
		return fmt.Sprintf("Exited (%d) %s ago", instance.ExitCode, since(instance.FinishedAt))
	case stack.PhaseRestarting:
		return fmt.Sprintf("Restarting (%d) %s ago", instance.ExitCode, since(instance.FinishedAt))
	}
	status := "Up " + since(instance.StartedAt)
	switch {
	case instance.Phase == stack.PhasePaused:
		status += " (Paused)"
	case instance.Health == stack.HealthPending:
		status += " (health: starting)"
	case instance.Health != "":
		status += " (" + string(instance.Health) + ")"
	}
	return status
}
