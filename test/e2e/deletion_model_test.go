package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
)

// TestDataModelLosesNothingUnlisted runs random edits and commands, with a marker in every volume. A marker may be
// lost only if the command's plan listed its volume, and the rule in docs/reference/data.md, restated here, allows that.
func TestDataModelLosesNothingUnlisted(t *testing.T) {
	t.Parallel()
	commands := 5
	if inFullChaos() {
		commands = 40
	}
	runTrials(t, trialCount{short: 2, full: 24}, func(t *testing.T, _ int, random *rand.Rand) {
		m := newDataModel(newDockerProject(t), random)
		files := []*modelFile{m.main, m.second}
		first := random.IntN(2)
		m.try(m.up(files[first]))
		m.try(m.up(files[1-first]))
		for done := 0; done < commands; {
			for range random.IntN(3) {
				m.edit(oneOf(random, m.main, m.main, m.main, m.second, m.app))
			}
			// Every other command builds, so that a removal finds something to lose.
			kinds := []string{"up", "up", "up", "scale", "rollback", "install"}
			if done%2 == 0 {
				kinds = []string{"down", "down", "down", "down", "rm", "uninstall", "scale", "up"}
			}
			if m.try(m.anyOf(kinds...)) {
				done++
			}
		}
	})
}

// modelCommand is one request, by one way in.
type modelCommand struct {
	kind, stack string
	// file is the one at hand, or the app that is installed. It is nil for -p from elsewhere and for the API.
	file             *modelFile
	volumes, orphans bool
	renews           bool
	// It has either a command line, or a route of the API with its body.
	args  []string
	route string
	body  map[string]any
}

func (c modelCommand) String() string {
	if c.route == "" {
		return "tutti " + strings.Join(c.args, " ")
	}
	body, _ := json.Marshal(c.body) // plain data always marshals
	return "POST " + c.route + " " + string(body)
}

// with adds a flag, or its field of the API, half of the time.
func (c *modelCommand) with(random *rand.Rand, flag, field string) bool {
	if random.IntN(2) == 0 {
		return false
	}
	c.args, c.body[field] = append(c.args, flag), true
	return true
}

type dataModel struct {
	*project
	random            *rand.Rand
	api               port
	main, second, app *modelFile
	// stacks are the project's name, which the app is tried under too, and one for the app alone.
	stacks []string
	// lastUp holds the files that each stack may last have been brought up from, and cameFrom each service's.
	lastUp   map[string][]*modelFile
	cameFrom map[string]*modelFile
	markers  markers
	steps    []string
}

func newDataModel(p *project, random *rand.Rand) *dataModel {
	m := &dataModel{
		project: p, random: random, stacks: []string{p.name, p.name + "app"}, lastUp: map[string][]*modelFile{}, cameFrom: map[string]*modelFile{},
		main:   newModelFile("compose.yaml", []string{"a", "b", "c"}, []string{"one", "two", "shared"}),
		second: newModelFile("compose.test.yaml", []string{"t", "u"}, []string{"three", "shared"}),
		app:    newModelFile("apps/model/compose.yaml", []string{"x", "y"}, []string{"one", "four"}),
	}
	m.markers = markers{project: p, stacks: m.stacks, volumes: map[string]*markedVolume{}}
	p.t.Cleanup(func() {
		p.t.Logf("the steps:\n%s", strings.Join(m.steps, "\n"))
		m.markers.clear()
	})
	for _, file := range []*modelFile{m.main, m.second, m.app} {
		m.save(file, "at first")
	}
	p.run("catalog", "add", "team", p.path("apps"))
	m.api = p.ui()
	return m
}

func (m *dataModel) save(file *modelFile, why string) {
	text := file.text(m.name)
	m.write(file.path, text)
	m.steps = append(m.steps, fmt.Sprintf("# %s, %s: %s", file.path, why, strings.ReplaceAll(text, modelContainer, "")))
}

func (m *dataModel) edit(file *modelFile) {
	m.save(file, file.edit(m.random, func(key string) bool { return file != m.app && m.markers.volumes[m.name+"_"+key] != nil }))
}

func (m *dataModel) anyOf(kinds ...string) modelCommand {
	switch kind := oneOf(m.random, kinds...); kind {
	case "up":
		return m.up(oneOf(m.random, m.main, m.main, m.second))
	case "install":
		name := oneOf(m.random, m.stacks...)
		c := modelCommand{kind: kind, stack: name, file: m.app, args: []string{kind, "model", "--name", name, "--yes"}, body: map[string]any{"app": "model", "name": name, "yes": true}}
		c.route = oneOf(m.random, "", "/installs")
		return c
	case "uninstall":
		c := modelCommand{kind: kind, stack: oneOf(m.random, m.stacks...), body: map[string]any{}}
		c.args = []string{kind, c.stack}
		c.volumes = c.with(m.random, "-v", "volumes")
		return c
	default:
		return m.change(kind)
	}
}

func (m *dataModel) up(file *modelFile) modelCommand {
	c := modelCommand{kind: "up", stack: m.name, file: file, args: []string{"-f", file.path, "up", "-d"}, body: map[string]any{"dir": m.dir, "files": []string{file.path}}}
	if m.random.IntN(2) == 0 {
		c.args, c.body["profiles"] = append([]string{"--profile", modelProfile}, c.args...), []string{modelProfile}
	}
	switch m.random.IntN(6) {
	case 0:
		c.args, c.renews = append(c.args, "-V"), true
	case 1:
		c.args, c.body["remove_orphans"] = append(c.args, "--remove-orphans"), true
	case 2:
		c.route = "/deployments"
		c.with(m.random, "--force-recreate", "force_recreate")
	}
	return c
}

// change makes a command that needs no file, by any of the ways in.
func (m *dataModel) change(kind string) modelCommand {
	c := modelCommand{kind: kind, stack: oneOf(m.random, m.name, m.name, m.stacks[1]), body: map[string]any{"kind": kind}}
	switch c.args = []string{"-p", c.stack, kind}; m.random.IntN(3) {
	case 0:
		c.stack, c.file = m.name, oneOf(m.random, m.main, m.second)
		c.args = []string{"-f", c.file.path, kind}
	case 1:
		c.route = "/stacks/" + c.stack + "/operations"
	}
	switch kind {
	case "down":
		for range 2 { // most of them delete
			c.volumes = c.volumes || c.with(m.random, "-v", "volumes")
		}
		if m.random.IntN(2) == 0 {
			c.orphans = c.with(m.random, "--remove-orphans", "remove_orphans")
		}
	case "rm":
		c.args = append(c.args, "-s")
		c.volumes = c.with(m.random, "-v", "volumes")
	case "scale":
		service, replicas := oneOf(m.random, "a", "b", "t", "x"), m.random.IntN(3)
		c.args, c.body["replicas"] = append(c.args, fmt.Sprintf("%s=%d", service, replicas)), map[string]int{service: replicas}
	}
	return c
}

type modelPlan struct {
	Digest  string
	Deletes []struct{ Kind, Name string }
}

// carryOut asks for a command's plan, and unless that is refused has the command carried out.
func (m *dataModel) carryOut(c modelCommand) (shown modelPlan, accepted bool) {
	if c.route == "" {
		from := m.project
		if c.file == nil || c.file == m.app {
			from = m.fromElsewhere()
		}
		dry := from.try(slices.Concat([]string{"--dry-run"}, c.args, []string{"--json"})...)
		if dry.code != 0 || strings.Contains(dry.stdout, `"needs_yes": true`) {
			return shown, false
		}
		from.pipeInto("y\n", c.args...).exits(0)
		return decode[modelPlan](dry), true
	}
	post := func(route string) reply {
		body, err := json.Marshal(c.body)
		must(m.t, err)
		return m.api.post(route, string(body))
	}
	if c.kind == "rm" { // which through the API takes only what is stopped
		m.fromElsewhere().try("-p", c.stack, "stop")
	}
	dry := post(strings.TrimSuffix(c.route, "/operations") + "/plan")
	if dry.StatusCode != http.StatusOK {
		return shown, false
	}
	shown = last[modelPlan](dry)
	c.body["plan"] = shown.Digest
	equal(m.t, "the outcome", m.api.outcome(post(c.route)), "succeeded")
	return shown, true
}

// try runs a command, and checks what it has done to the data. It reports whether the command was accepted.
func (m *dataModel) try(c modelCommand) bool {
	m.steps = append(m.steps, c.String())
	shown, accepted := m.carryOut(c)
	if !accepted {
		m.steps[len(m.steps)-1] += " (refused)"
		return false
	}
	listed := map[string]bool{}
	for _, deletion := range shown.Deletes {
		listed[deletion.Name] = deletion.Kind == "volume"
	}
	if c.kind == "install" && !slices.Contains(m.lastUp[c.stack], m.app) {
		for name, volume := range m.markers.volumes {
			if volume.stack == c.stack && volume.named {
				m.t.Fatalf("the app was installed over the volume %s", name)
			}
		}
	}
	lost, moved := m.markers.check()
	for _, name := range slices.Sorted(maps.Keys(lost)) {
		if m.steps = append(m.steps, "  lost "+name); !listed[name] {
			m.t.Fatalf("the marker in %s is lost, and the plan did not list it: %+v", name, shown.Deletes)
		}
		if !m.allows(c, name, lost[name]) {
			m.t.Fatalf("the plan listed %s (%+v), which this command may not delete", name, *lost[name])
		}
	}
	for name, isVolume := range listed {
		if isVolume && lost[name] == nil {
			m.t.Fatalf("the plan listed %s, which is still there", name)
		}
	}
	if len(moved) > 0 && !c.renews {
		m.t.Fatalf("the anonymous volumes of %v have not followed their replicas", moved)
	}
	m.note(c)
	return true
}

// note follows which files a stack is of.
func (m *dataModel) note(c modelCommand) {
	switch {
	case c.kind == "up" || c.kind == "install":
		m.lastUp[c.stack] = []*modelFile{c.file}
		for name := range c.file.services {
			m.cameFrom[name] = c.file
		}
	case c.kind == "down" && c.file != nil && !slices.Contains(m.lastUp[c.stack], m.app):
		m.lastUp[c.stack] = []*modelFile{m.main, m.second} // it becomes the other's, if that has anything left
	}
}

// allows is the rule: -v deletes what the file declares, with the anonymous volumes of its services, and only with
// --remove-orphans the data of a service that has left it.
func (m *dataModel) allows(c modelCommand, name string, volume *markedVolume) bool {
	if !c.volumes || volume.stack != c.stack || volume.named && c.kind == "rm" {
		return false
	}
	files := m.lastUp[c.stack]
	if c.file != nil {
		files = []*modelFile{c.file}
	}
	return slices.ContainsFunc(files, func(file *modelFile) bool {
		external, declared := file.volumes[strings.TrimPrefix(name, c.stack+"_")]
		switch {
		case file == m.app: // whose revisions have copies of their own
			return true
		case volume.named && declared:
			return !external
		case !volume.named && file.services[volume.services[0]] != nil:
			return true
		}
		return c.orphans && slices.ContainsFunc(volume.services, func(service string) bool {
			return m.cameFrom[service] == file && (c.file == nil || file.services[service] == nil)
		})
	})
}
