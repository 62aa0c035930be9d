package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// markers keeps a marker in every volume that some stacks have had. It asks only the engine, never tutti.
type markers struct {
	*project
	stacks  []string
	volumes map[string]*markedVolume
	// places holds the anonymous volume at each path of each replica.
	places map[string]string
}

type markedVolume struct {
	marker, stack string
	named         bool
	// services are those that have mounted it.
	services []string
}

// check marks the new volumes. It returns those whose markers are gone, and the places that have another volume now.
func (m *markers) check() (lost map[string]*markedVolume, moved []string) {
	m.t.Helper()
	lost = maps.Clone(m.volumes)
	known := m.existing(slices.Collect(maps.Keys(m.volumes))...)
	maps.DeleteFunc(m.volumes, func(name string, _ *markedVolume) bool { return !slices.Contains(known, name) })
	before := m.places
	m.discover()
	for place, name := range m.places {
		if before[place] != "" && before[place] != name {
			moved = append(moved, place)
		}
	}
	for name, found := range m.readAndWrite() {
		if lost[name] != nil && lost[name].marker == found {
			delete(lost, name)
		} else {
			m.volumes[name] = &markedVolume{found, m.volumes[name].stack, m.volumes[name].named, m.volumes[name].services}
		}
	}
	return lost, moved
}

func (m *markers) containers() []string {
	return strings.Fields(m.other("docker", "ps", "-aq", "--filter=name="+m.name+".*-[0-9]"))
}

// discover adds the volumes that the stacks' containers mount.
func (m *markers) discover() {
	m.places = map[string]string{}
	ids := m.containers()
	if len(ids) == 0 {
		return
	}
	var containers []struct {
		Name   string
		Config struct{ Labels map[string]string }
		Mounts []struct{ Name, Destination string }
	}
	must(m.t, json.Unmarshal([]byte(m.other("docker", append([]string{"container", "inspect"}, ids...)...)), &containers))
	for _, c := range containers {
		stack, service := c.Config.Labels["com.docker.compose.project"], c.Config.Labels["com.docker.compose.service"]
		for _, mount := range c.Mounts {
			if mount.Name == "" { // the engine's own init
				continue
			}
			if m.volumes[mount.Name] == nil {
				m.volumes[mount.Name] = &markedVolume{stack: stack, named: strings.HasPrefix(mount.Name, stack+"_")}
			}
			volume := m.volumes[mount.Name]
			if !slices.Contains(volume.services, service) {
				volume.services = append(volume.services, service)
			}
			if !volume.named {
				m.places[c.Name+":"+mount.Destination] = mount.Name
			}
		}
	}
}

// readAndWrite returns each volume's marker, after giving one to those that have none.
func (m *markers) readAndWrite() map[string]string {
	found := map[string]string{}
	if len(m.volumes) == 0 {
		return found
	}
	// With --rm Podman would delete the anonymous volumes among them, and without -d it can miss so quick an exit.
	reader := m.name + "reader"
	defer m.other("docker", "rm", "-f", reader)
	args := []string{"run", "-d", "--name", reader, "--network=none"}
	for name := range m.volumes {
		args = append(args, "-v", name+":/volumes/"+name)
	}
	script := fmt.Sprintf(`cd /volumes; for v in *; do [ -e $v/marker ] || echo %s >$v/marker; echo $v $(cat $v/marker); done`, rand.Text())
	m.other("docker", append(args, "busybox", "sh", "-c", script)...)
	equal(m.t, "the reader's exit code", strings.TrimSpace(m.other("docker", "wait", reader)), "0")
	for line := range strings.Lines(m.other("docker", "logs", reader)) {
		name, marker, _ := strings.Cut(strings.TrimSpace(line), " ")
		found[name] = marker
	}
	equal(m.t, "the volumes that were read", len(found), len(m.volumes))
	return found
}

// clear removes the stacks with all that they have left.
func (m *markers) clear() {
	m.discover()
	for _, name := range m.stacks {
		m.removeStack(name)
	}
	if left := m.existing(slices.Collect(maps.Keys(m.volumes))...); len(left) > 0 {
		m.other("docker", append([]string{"volume", "rm"}, left...)...)
	}
}
