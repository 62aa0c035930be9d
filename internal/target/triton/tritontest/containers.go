package tritontest

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
)

type binding struct {
	HostIP   string `json:"HostIp"`
	HostPort string
}

// settings are what sdc-docker reads of a container's Config, and hostSettings of its HostConfig.
type (
	settings struct {
		Image, Hostname, Domainname, User, WorkingDir           string
		Cmd, Entrypoint, Env                                    []string
		Tty, OpenStdin, AttachStdin, AttachStdout, AttachStderr bool
		StdinOnce                                               bool
		Labels                                                  map[string]string
		Volumes, ExposedPorts                                   map[string]struct{}
	}
	hostSettings struct {
		Binds, Links, ExtraHosts []string
		DNS                      []string `json:"Dns"`
		DNSSearch                []string `json:"DnsSearch"`
		NetworkMode              string
		PortBindings             map[string][]binding
		RestartPolicy            container.RestartPolicy
		LogConfig                container.LogConfig
	}
)

func (e endpoint) create(w http.ResponseWriter, r *http.Request) {
	var body struct {
		settings
		HostConfig hostSettings
	}
	if !decode(w, r, &body) {
		return
	}
	host, problem := &body.HostConfig, ""
	for port, bindings := range host.PortBindings {
		if number, _, _ := strings.Cut(port, "/"); len(bindings) > 0 && bindings[0].HostPort != "" && bindings[0].HostPort != number {
			problem = "a port cannot be published under another number"
		}
	}
	if slices.ContainsFunc(host.Binds, func(bind string) bool { return strings.HasPrefix(bind, "/") }) {
		problem = "there are no host volumes"
	}
	if !slices.Contains([]string{"", "bridge", "default"}, host.NetworkMode) {
		problem = "there is no network " + host.NetworkMode
	}
	if problem != "" {
		http.Error(w, problem, http.StatusInternalServerError)
		return
	}
	if id := e.centre.failProvision(r.URL.Query().Get("name"), body.Labels); id != "" {
		reply(w, http.StatusOK, container.CreateResponse{ID: id})
		return
	}
	if host.RestartPolicy.IsUnlessStopped() {
		host.RestartPolicy = container.RestartPolicy{}
	}
	// A machine's ports are on its own address, so the engine publishes none.
	labels := map[string]string{ownerLabel: e.owner, portsLabel: strings.Join(slices.Collect(maps.Keys(host.PortBindings)), " ")}
	maps.Copy(labels, body.Labels)
	body.Labels, host.PortBindings = labels, nil
	answer := httptest.NewRecorder()
	e.forward(answer, r, body)
	var created container.CreateResponse
	if json.Unmarshal(answer.Body.Bytes(), &created) != nil {
		http.Error(w, answer.Body.String(), answer.Code)
		return
	}
	e.sync(created.ID)
	reply(w, http.StatusOK, container.CreateResponse{ID: created.ID})
}

// failProvision returns the id of a container whose machine has failed, if that is what is to happen.
func (d *DataCentre) failProvision(name string, labels map[string]string) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.faults.Unprovisioned == 0 {
		return ""
	}
	d.faults.Unprovisioned--
	id := newContainerID()
	d.record(Machine{ID: uuidOf(id), Name: name, State: "provisioning", Docker: true, Tags: tagsOf(labels)}, 0)
	d.pass(uuidOf(id), "provisioning", "failed")
	return id
}

// inspect has no status, health, mounts or networks, as sdc-docker's has not.
func (e endpoint) inspect(w http.ResponseWriter, r *http.Request) {
	result, err := e.api.ContainerInspect(r.Context(), r.PathValue("id"), client.ContainerInspectOptions{})
	c := result.Container
	if err != nil || c.Config.Labels[ownerLabel] != e.owner {
		http.Error(w, "(ResourceNotFound) no such container", http.StatusNotFound)
		return
	}
	var shown struct {
		ID                         string `json:"Id"`
		Name, Created, Path, Image string
		Args                       []string
		RestartCount               int
		Config                     settings
		HostConfig                 hostSettings
		State                      struct {
			Running               bool
			ExitCode, Pid         int
			StartedAt, FinishedAt string
		}
		NetworkSettings struct {
			IPAddress string
			Ports     map[string][]binding
		}
	}
	if err := json.Unmarshal(result.Raw, &shown); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	shown.State.Running, shown.HostConfig.NetworkMode, shown.HostConfig.Binds, shown.Config.Volumes = isRunning(c.State), "bridge", nil, map[string]struct{}{}
	if !shown.State.Running { // only a zone that runs has a boot time
		shown.State.StartedAt = time.Time{}.Format(time.RFC3339)
	}
	if shown.State.ExitCode == 128+int(syscall.SIGKILL) {
		shown.State.ExitCode = -int(syscall.SIGKILL)
	}
	shown.HostConfig.PortBindings, shown.NetworkSettings.Ports = map[string][]binding{}, map[string][]binding{}
	for port := range strings.FieldsSeq(c.Config.Labels[portsLabel]) {
		number, _, _ := strings.Cut(port, "/")
		shown.HostConfig.PortBindings[port], shown.NetworkSettings.Ports[port] = []binding{{"", number}}, []binding{{"0.0.0.0", number}}
	}
	for _, mount := range c.Mounts {
		if !slices.ContainsFunc(c.HostConfig.Binds, func(bind string) bool { return strings.HasPrefix(bind, mount.Name+":") }) {
			shown.Config.Volumes[mount.Destination] = struct{}{}
		}
	}
	maps.DeleteFunc(shown.Config.Labels, func(key, _ string) bool { return strings.HasPrefix(key, "tritontest.") })
	shown.Config.Labels["com.joyent.package"] = "sample-1G"
	reply(w, http.StatusOK, shown)
}
