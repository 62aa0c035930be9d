package docker

import (
	"archive/tar"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/client"

	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// Compare says how a container that another tool made differs from the one that tutti would make. It goes by
// what the engine reports, since Compose's own hash changes between its releases.
func (d *Driver) Compare(ctx context.Context, instance stack.Instance, c driver.Creation) ([]stack.Change, error) {
	_, actual := d.known(instance.ID)
	r, err := d.request(c, naming{name: c.Project.InstanceName(c.Service, c.Index), aliases: true})
	if actual == nil || err != nil {
		return []stack.Change{{Field: "container", From: instance.Name, To: "a new one"}}, nil
	}
	image, err := d.imageDefaults(ctx, actual.Image)
	if err != nil {
		return nil, err
	}
	if d.onTriton() {
		return compareOnTriton(actual, r, image, c.Service), nil
	}
	facts, err := d.Facts(ctx)
	if err != nil {
		return nil, err
	}
	config := withDefaults(*r.Config, image, actual)
	if instance, actual, err = d.asRequested(instance, actual, config, r); err != nil {
		return nil, err
	}
	if d.onPodman() {
		d.readUntold(ctx, instance, actual.HostConfig, r.HostConfig)
	}
	r.HostConfig.LogConfig.Type = cmp.Or(r.HostConfig.LogConfig.Type, facts.logDriver, actual.HostConfig.LogConfig.Type) // Podman names no default
	have, want := describeConfig(*actual.Config), describeConfig(config)
	maps.Copy(have, describeHost(*actual.HostConfig))
	maps.Copy(want, describeHost(d.withEngineDefaults(*r.HostConfig, actual.HostConfig)))
	if err := d.compareImages(ctx, have, want, actual, c.Service); err != nil {
		return nil, err
	}
	// Compose's first generation joined names with underscores.
	if c.Service.Compose.ContainerName != "" {
		have["container_name"], want["container_name"] = instance.Name, r.Name
	}
	compareMounts(have, want, instance, r.HostConfig, image)
	maps.Copy(have, describeMountOptions(actual.HostConfig))
	maps.Copy(want, describeMountOptions(r.HostConfig))
	compareNetworks(have, want, actual, r, d.olderThan("1.44"))
	if !d.olderThan("1.44") {
		const field = "healthcheck.start_interval"
		wanted := cmp.Or(stack.Value(r.Config.Healthcheck).StartInterval, stack.Value(image.Healthcheck).StartInterval)
		have[field], want[field] = stack.Value(actual.Config.Healthcheck).StartInterval.String(), wanted.String()
	}
	if len(r.meta.Endpoints) > 0 || r.meta.Checks.Ready != nil || r.meta.Checks.Lazy {
		want["x-tutti"] = "(set)" // they live in labels, which cannot be added later
	}
	for _, file := range c.Service.Files {
		if file.Path == "" && !d.holds(ctx, instance.ID, file) {
			have[file.Field()], want[file.Field()] = stack.Hidden, stack.Hidden+", changed"
		}
	}
	return stack.DiffFields(have, want), nil
}

// imageDefaults returns what an image gives a container whose request leaves it out.
func (d *Driver) imageDefaults(ctx context.Context, id string) (container.Config, error) {
	var config container.Config
	image, err := d.localImage(ctx, id, "")
	if err != nil || image.Config == nil {
		return config, err
	}
	data, err := json.Marshal(image.Config) // the two types share their JSON
	if err != nil {
		return config, err
	}
	return config, json.Unmarshal(decodable(data, reflect.TypeOf(config)), &config)
}

// withDefaults merges an image's settings into a request as the engine does.
func withDefaults(config, image container.Config, actual *container.InspectResponse) container.Config {
	if len(config.Entrypoint) == 0 && len(config.Cmd) == 0 {
		config.Cmd = image.Cmd
	}
	if config.Entrypoint == nil {
		config.Entrypoint = image.Entrypoint
	}
	config.User, config.WorkingDir = cmp.Or(config.User, image.User), cmp.Or(config.WorkingDir, image.WorkingDir)
	config.StopSignal, config.Env = cmp.Or(config.StopSignal, image.StopSignal), slices.Concat(image.Env, config.Env)
	config.Labels, config.ExposedPorts = merged(image.Labels, config.Labels), merged(image.ExposedPorts, config.ExposedPorts)
	config.Healthcheck = withImageCheck(config.Healthcheck, image.Healthcheck)
	if config.Hostname == "" && hasDefaultHostname(actual) {
		config.Hostname = actual.Config.Hostname
	}
	return config
}

func withImageCheck(check, inherited *container.HealthConfig) *container.HealthConfig {
	if inherited == nil {
		return check
	}
	own := stack.Value(check)
	if len(own.Test) == 0 {
		own.Test = inherited.Test
	}
	own.Interval, own.Timeout = cmp.Or(own.Interval, inherited.Interval), cmp.Or(own.Timeout, inherited.Timeout)
	own.StartPeriod, own.Retries = cmp.Or(own.StartPeriod, inherited.StartPeriod), cmp.Or(own.Retries, inherited.Retries)
	return &own
}

func hasDefaultHostname(c *container.InspectResponse) bool {
	mode := c.HostConfig.NetworkMode
	return strings.HasPrefix(c.ID, c.Config.Hostname) || mode.IsHost() || mode.IsContainer()
}

func merged[M ~map[K]V, K comparable, V any](base, over M) M {
	all := M{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

func isToolLabel(key string) bool {
	return strings.HasPrefix(key, "com.docker.compose.") || strings.HasPrefix(key, "desktop.docker.io/") || key == labelDigest || key == labelMeta
}

func describeConfig(config container.Config) map[string]string {
	check := stack.Value(config.Healthcheck)
	fields := map[string]string{}
	for key, value := range map[string]any{
		"command": config.Cmd, "entrypoint": config.Entrypoint, "user": config.User, "working_dir": config.WorkingDir,
		"hostname": config.Hostname, "domainname": config.Domainname, "tty": config.Tty, "stdin_open": config.OpenStdin,
		"stop_signal": config.StopSignal, "stop_grace_period": config.StopTimeout, "expose": config.ExposedPorts,
		"healthcheck.test": check.Test, "healthcheck.interval": check.Interval, "healthcheck.timeout": check.Timeout,
		"healthcheck.start_period": check.StartPeriod, "healthcheck.retries": check.Retries,
	} {
		fields[key] = describeValue(reflect.ValueOf(value))
	}
	for _, entry := range config.Env {
		key, value, set := strings.Cut(entry, "=")
		if delete(fields, "environment."+key); set {
			fields["environment."+key] = cmp.Or(value, `""`)
		}
	}
	for key, value := range config.Labels {
		if !isToolLabel(key) {
			fields["labels."+key] = cmp.Or(value, `""`)
		}
	}
	return fields
}

// describeValue is "" for whatever is zero or empty.
func describeValue(v reflect.Value) string {
	if v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0 {
		return ""
	}
	if word, ok := v.Interface().(fmt.Stringer); ok {
		return word.String()
	}
	if v.Kind() == reflect.String {
		return v.String()
	}
	data, _ := json.Marshal(v.Interface()) // it came from JSON, or goes there
	return string(data)
}

// withEngineDefaults takes over the values that the engine fills in, drops or rewrites by itself.
func (d *Driver) withEngineDefaults(host container.HostConfig, actual *container.HostConfig) container.HostConfig {
	host.CgroupnsMode, host.Isolation = cmp.Or(host.CgroupnsMode, actual.CgroupnsMode), cmp.Or(host.Isolation, actual.Isolation)
	host.ShmSize, host.Runtime = cmp.Or(host.ShmSize, defaultShmSize), cmp.Or(host.Runtime, actual.Runtime)
	if host.IpcMode == "" && (actual.IpcMode.IsPrivate() || actual.IpcMode.IsShareable()) {
		host.IpcMode = actual.IpcMode
	}
	// The engine adds its own default options, and does not say which those are.
	if host.LogConfig.Type == actual.LogConfig.Type {
		host.LogConfig = container.LogConfig{Type: actual.LogConfig.Type, Config: merged(actual.LogConfig.Config, host.LogConfig.Config)}
	}
	for _, limit := range actual.Ulimits {
		if !slices.ContainsFunc(host.Ulimits, func(own *container.Ulimit) bool { return own.Name == limit.Name }) && d.mayBeDefault(limit) {
			host.Ulimits = append(slices.Clip(host.Ulimits), limit)
		}
	}
	if host.MaskedPaths == nil && (len(actual.MaskedPaths) > 0 || actual.Privileged) {
		host.MaskedPaths, host.ReadonlyPaths = actual.MaskedPaths, actual.ReadonlyPaths
	}
	if host.MemorySwap == 0 && (actual.MemorySwap == 2*actual.Memory || actual.MemorySwap == -1) {
		host.MemorySwap = actual.MemorySwap
	}
	if actual.MemorySwappiness == nil {
		host.MemorySwappiness = nil
	}
	if actual.OomKillDisable == nil {
		host.OomKillDisable = nil
	}
	if d.olderThan("1.43") {
		host.Annotations = nil
	}
	return host
}

const defaultShmSize = 64 << 20

// describeHost covers every field that the library knows, so that one this code has never heard of still counts.
func describeHost(host container.HostConfig) map[string]string {
	// Mounts and networks are compared by their outcome.
	host.Binds, host.Mounts, host.Links, host.ConsoleSize = nil, nil, nil, [2]uint{}
	if mode := host.NetworkMode; !mode.IsHost() && !mode.IsNone() && !mode.IsContainer() && !mode.IsBridge() {
		host.NetworkMode = ""
	}
	if host.RestartPolicy.IsNone() {
		host.RestartPolicy = container.RestartPolicy{}
	}
	if !stack.Value(host.OomKillDisable) {
		host.OomKillDisable = nil
	}
	if stack.Value(host.PidsLimit) <= 0 {
		host.PidsLimit = nil
	}
	host.LogConfig.Config = merged(host.LogConfig.Config, nil)
	host.CapAdd, host.CapDrop = capabilities(host.CapAdd), capabilities(host.CapDrop)
	host.ExtraHosts = slices.Sorted(slices.Values(host.ExtraHosts))
	host.SecurityOpt = securityOptions(host.SecurityOpt)
	host.Ulimits = slices.SortedFunc(slices.Values(host.Ulimits), func(a, b *container.Ulimit) int { return cmp.Compare(a.Name, b.Name) })

	fields, value := map[string]string{}, reflect.ValueOf(host)
	for _, field := range reflect.VisibleFields(value.Type()) {
		if !field.Anonymous {
			fields[cmp.Or(fileKeys[field.Name], "docker."+field.Name)] = describeValue(value.FieldByIndex(field.Index))
		}
	}
	return fields
}

// fileKeys gives the commonest of the engine's fields their names in the file.
var fileKeys = map[string]string{
	"PortBindings": "ports", "RestartPolicy": "restart", "CapAdd": "cap_add", "CapDrop": "cap_drop", "Init": "init",
	"Privileged": "privileged", "ReadonlyRootfs": "read_only", "Memory": "mem_limit", "NanoCPUs": "cpus", "Tmpfs": "tmpfs",
	"ExtraHosts": "extra_hosts", "NetworkMode": "network_mode", "LogConfig": "logging.options",
}

// securityOptions gives each option one of its spellings, and leaves out what an engine adds by itself.
func securityOptions(options []string) (plain []string) {
	for _, option := range options {
		if !strings.Contains(option, "=") {
			option = strings.Replace(option, ":", "=", 1)
		}
		if option = strings.TrimSuffix(option, "=true"); option != "label=disable" {
			plain = append(plain, option)
		}
	}
	slices.Sort(plain)
	return plain
}

func capabilities(names []string) []string {
	var plain []string
	for _, name := range names {
		plain = append(plain, strings.TrimPrefix(strings.ToUpper(name), "CAP_"))
	}
	slices.Sort(plain)
	return slices.Compact(plain)
}

func compareMounts(have, want map[string]string, instance stack.Instance, host *container.HostConfig, image container.Config) {
	describe := func(source string, readOnly bool) string {
		if readOnly {
			return cmp.Or(source, "anonymous") + ":ro"
		}
		return cmp.Or(source, "anonymous")
	}
	for _, target := range volumePaths(image.Volumes) {
		if _, covered := host.Tmpfs[target]; !covered {
			want["volumes."+target] = describe("", false)
		}
	}
	for _, bind := range host.Binds {
		if parts := strings.Split(bind, ":"); len(parts) == 3 {
			want["volumes."+parts[1]] = describe(parts[0], strings.HasPrefix(parts[2], "ro"))
		}
	}
	for _, m := range host.Mounts {
		if m.Type == mount.TypeTmpfs {
			m.Source = "tmpfs"
		}
		want["volumes."+m.Target] = describe(m.Source, m.ReadOnly || m.Type == mount.TypeImage)
	}
	for _, m := range instance.Mounts {
		field, source := "volumes."+m.Target, cmp.Or(m.Source, "tmpfs")
		if m.Anonymous {
			source = ""
		}
		// What comes from another container follows from volumes_from, which is compared by itself.
		if len(host.VolumesFrom) == 0 || want[field] != "" {
			have[field] = describe(source, m.ReadOnly)
		}
	}
}

func describeMountOptions(host *container.HostConfig) map[string]string {
	fields := map[string]string{}
	for _, bind := range host.Binds {
		if parts := strings.Split(bind, ":"); len(parts) == 3 {
			options := slices.DeleteFunc(strings.Split(parts[2], ","), func(option string) bool { return option == "rw" || option == "ro" })
			fields["volumes."+parts[1]+".bind"] = strings.Join(options, ",")
		}
	}
	for _, m := range host.Mounts {
		bind, volume, tmpfs := stack.Value(m.BindOptions), stack.Value(m.VolumeOptions), stack.Value(m.TmpfsOptions)
		for key, value := range map[string]any{
			"bind": string(bind.Propagation), "bind.recursive": [3]bool{bind.NonRecursive, bind.ReadOnlyNonRecursive, bind.ReadOnlyForceRecursive},
			"volume.nocopy": volume.NoCopy, "volume.subpath": volume.Subpath, "tmpfs.size": tmpfs.SizeBytes, "tmpfs.mode": tmpfs.Mode,
			"image.subpath": stack.Value(m.ImageOptions).Subpath,
		} {
			fields["volumes."+m.Target+"."+key] = describeValue(reflect.ValueOf(value))
		}
	}
	return fields
}

// chosenAliases leaves out the names that a container has on a network without being given them.
func chosenAliases(aliases []string, c *container.InspectResponse) []string {
	automatic := []string{temporaryName.ReplaceAllString(strings.TrimPrefix(c.Name, "/"), ""), stack.ShortID(c.ID), c.Config.Hostname}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(aliases))), func(alias string) bool { return slices.Contains(automatic, alias) })
}

// compareNetworks takes old for an engine that drops MAC addresses.
func compareNetworks(have, want map[string]string, actual *container.InspectResponse, r *request, old bool) {
	for name := range stack.Value(actual.NetworkSettings).Networks {
		if r.HostConfig.NetworkMode.IsUserDefined() && len(r.attachments) > 0 {
			have["networks."+name] = "attached"
		}
	}
	for _, a := range r.attachments {
		field, settings := "networks."+a.network, stack.Value(stack.Value(actual.NetworkSettings).Networks[a.network])
		want[field] = "attached"
		// The first that tutti would give is the container's own name.
		have[field+".aliases"], want[field+".aliases"] = strings.Join(chosenAliases(settings.Aliases, actual), ", "), strings.Join(chosenAliases(a.settings.Aliases[1:], actual), ", ")
		have[field+".links"], want[field+".links"] = strings.Join(slices.Sorted(slices.Values(settings.Links)), ", "), strings.Join(slices.Sorted(slices.Values(a.settings.Links)), ", ")
		if mac := a.settings.MacAddress; len(mac) > 0 && !old {
			have[field+".mac_address"], want[field+".mac_address"] = settings.MacAddress.String(), mac.String()
		}
		has, wants := stack.Value(settings.IPAMConfig), stack.Value(a.settings.IPAMConfig)
		have[field+".ipv4_address"], want[field+".ipv4_address"] = describeValue(reflect.ValueOf(has.IPv4Address)), describeValue(reflect.ValueOf(wants.IPv4Address))
		have[field+".ipv6_address"], want[field+".ipv6_address"] = describeValue(reflect.ValueOf(has.IPv6Address)), describeValue(reflect.ValueOf(wants.IPv6Address))
	}
}

// holds reports whether a container has a config or secret that was copied in, with its present content.
func (d *Driver) holds(ctx context.Context, id string, file stack.File) bool {
	result, err := d.api().CopyFromContainer(ctx, id, client.CopyFromContainerOptions{SourcePath: file.Target})
	if err != nil {
		return false
	}
	defer result.Content.Close()
	archive := tar.NewReader(result.Content)
	if header, err := archive.Next(); err != nil || header.Size != int64(len(file.Content)) {
		return false
	}
	content, err := io.ReadAll(archive)
	return err == nil && string(content) == file.Content
}
