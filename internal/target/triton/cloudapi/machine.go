package cloudapi

import (
	"encoding/json"
	"strings"
	"time"
)

// State is what CloudAPI says of a machine.
type State string

// The states. A later CloudAPI may have more.
const (
	Provisioning State = "provisioning"
	// Ready is passed on the way through a reboot.
	Ready    State = "ready"
	Running  State = "running"
	Stopping State = "stopping"
	Stopped  State = "stopped"
	// Offline means that its compute node does not answer.
	Offline State = "offline"
	Deleted State = "deleted"
	// Failed means that it could not be provisioned.
	Failed  State = "failed"
	Unknown State = "unknown"
)

// Machine is an instance in a data centre.
type Machine struct {
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	State     State     `json:"state"`
	Image     string    `json:"image"`
	IPs       []string  `json:"ips"`
	PrimaryIP string    `json:"primaryIp,omitempty"`
	Created   time.Time `json:"created"`
	Updated   time.Time `json:"updated"`
	// Tags are strings, numbers or booleans.
	Tags map[string]json.RawMessage `json:"tags"`
}

// LabelPrefix makes a tag's name of a Docker label's.
const LabelPrefix = "docker:label:"

// Labels returns the Docker labels among its tags.
func (m Machine) Labels() map[string]string {
	labels := map[string]string{}
	for tag, raw := range m.Tags {
		if key, ok := strings.CutPrefix(tag, LabelPrefix); ok {
			value := string(raw)
			_ = json.Unmarshal(raw, &value) // a number or a boolean stays as it is written
			labels[key] = value
		}
	}
	return labels
}

// ContainerID is as much of the id that the Docker endpoint knows a machine by as CloudAPI tells, which is enough.
func ContainerID(machine string) string { return strings.ReplaceAll(machine, "-", "") }

// MachineID is the id of the machine behind a container's id, which starts with it.
func MachineID(container string) string {
	if len(container) < 32 {
		return container
	}
	return strings.Join([]string{container[:8], container[8:12], container[12:16], container[16:20], container[20:32]}, "-")
}
