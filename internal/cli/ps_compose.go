package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/docker/go-units"
	"github.com/mattn/go-runewidth"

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

func (f *psFlags) printAsCompose(status core.Status) error {
	var rows []composeRow
	for _, service := range status.Services {
		for _, instance := range slices.Concat(service.Instances, service.OneOffs) {
			if instance.State == stack.Unknown {
				return &stack.UnreachableError{Message: instance.Reason}
			}
			shown := f.all || len(f.statuses) > 0 || instance.Live() && !instance.OneOff
			if shown && f.matches(instance.Phase, instance.State) && (f.orphans || !service.Orphan) {
				rows = append(rows, f.composeRow(status.Stack, instance))
			}
		}
	}
	slices.SortStableFunc(rows, func(a, b composeRow) int { return cmp.Compare(a.Name, b.Name) })
	var lines []string
	switch {
	case f.quiet:
		for _, row := range rows {
			lines = append(lines, row.ID)
		}
	case f.services:
		for _, row := range rows {
			lines = append(lines, row.Service)
		}
		lines = slices.Compact(slices.Sorted(slices.Values(lines)))
	default:
		return printFormatted(f.format, rows)
	}
	printLines(lines)
	return nil
}

func printLines(lines []string) {
	for _, line := range lines {
		fmt.Println(line)
	}
}

func (f *psFlags) composeRow(project string, instance core.InstanceStatus) composeRow {
	details := stack.Value(instance.Details)
	row := composeRow{
		ID: instance.ID, Name: instance.Name, Names: instance.Name, Project: project, Service: instance.Service, Image: instance.Image,
		CreatedAt: instance.CreatedAt.Local().Truncate(time.Second).String(), RunningFor: units.HumanDuration(time.Since(instance.CreatedAt)) + " ago",
		State: string(instance.Phase), Status: dockerStatus(instance.Instance), Health: string(instance.Health), Size: "0B",
		Networks: strings.Join(details.Networks, ","), Publishers: []publisher{}, labels: details.Labels,
	}
	if !instance.Live() {
		row.ExitCode = instance.ExitCode
	}
	shorten := func(s string, width int) string {
		if f.noTrunc {
			return s
		}
		return runewidth.Truncate(s, width, "…")
	}
	if !f.noTrunc && !f.quiet {
		row.ID = stack.ShortID(row.ID)
	}
	var words, mounts, ports []string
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
	for _, port := range instance.Ports {
		if instance.Phase != stack.PhaseRunning {
			break
		}
		row.Publishers = append(row.Publishers, publisher{port.HostIP, port.Target, port.Published, port.Protocol})
		description := fmt.Sprintf("%d/%s", port.Target, port.Protocol)
		if port.Published != 0 {
			description = net.JoinHostPort(port.HostIP, strconv.Itoa(port.Published)) + "->" + description
		}
		ports = append(ports, description)
	}
	row.Command, row.LocalVolumes = strconv.Quote(shorten(strings.Join(words, " "), 20)), strconv.Itoa(volumes)
	row.Labels, row.Mounts, row.Ports = strings.Join(assignments(details.Labels), ","), strings.Join(mounts, ","), strings.Join(ports, ", ")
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

var templateField = regexp.MustCompile(`\{\{[^}]*?\.(\w+)[^}]*\}\}`)

// printFormatted prints rows as Docker's --format does: as lines of JSON, through a template, or as a table of one.
func printFormatted[Row any](format string, rows []Row) error {
	if format == "json" {
		format = "{{json .}}"
	}
	format, table := strings.CutPrefix(strings.NewReplacer(`\t`, "\t", `\n`, "\n").Replace(format), "table ")
	parsed, err := template.New("").Funcs(template.FuncMap{
		"json": func(value any) (string, error) {
			data, err := json.Marshal(value)
			return string(data), err
		},
		"join": strings.Join, "split": strings.Split, "lower": strings.ToLower, "upper": strings.ToUpper,
	}).Parse(format)
	if err != nil || !strings.Contains(format, "{{") {
		return stack.Invalidf("--format cannot be %q; give table, json, or a Go template such as '{{.Name}}'", format)
	}
	lines := [][]span{cells(plain, strings.Split(strings.ToUpper(templateField.ReplaceAllString(format, "$1")), "\t")...)}
	for _, row := range rows {
		var line strings.Builder
		if err := parsed.Execute(&line, row); err != nil {
			return stack.Invalidf("--format: %v", err)
		}
		if table {
			lines = append(lines, cells(plain, strings.Split(line.String(), "\t")...))
		} else {
			fmt.Println(line.String())
		}
	}
	if table {
		fmt.Print(palette(false).table(lines))
	}
	return nil
}
