package docker

import (
	"cmp"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// Docker's inspection repeats the request that made a container. Podman's describes the outcome, with every default
// filled in. podmanReading turns that back into a request, so that one comparison and one import serve both. Where
// several requests have the same outcome it picks the one that was asked for now, or else the plainest.
type podmanReading struct {
	*container.InspectResponse
	config   container.Config
	host     container.HostConfig
	networks []attachment
}

// Podman's defaults, from its containers.conf.
const (
	podmanShmSize   = 65536000
	podmanPidsLimit = 2048
	podmanNetwork   = "podman"
)

var podmanCapabilities = []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"}

// prefer replaces a reported value with the one asked for, if they mean the same.
func prefer[T any](reported *T, asked T, same bool) {
	if same {
		*reported = asked
	}
}

// byDefault takes back a default that the engine has filled in.
func byDefault[T comparable](reported *T, asked, filled T) {
	prefer(reported, asked, *reported == filled && asked == *new(T))
}

func (p podmanReading) readConfig() {
	have, asked := p.Config, p.config
	byDefault(&have.WorkingDir, asked.WorkingDir, "/")
	prefer(&have.StopTimeout, nil, asked.StopTimeout == nil && stack.Value(have.StopTimeout) == 10)
	signal, err := proc.ParseSignal(cmp.Or(asked.StopSignal, "SIGTERM"))
	prefer(&have.StopSignal, asked.StopSignal, err == nil && have.StopSignal == strconv.Itoa(int(signal)))
	prefer(&have.Entrypoint, asked.Entrypoint, len(have.Entrypoint)+len(asked.Entrypoint) == 0)
	have.Domainname = asked.Domainname // Podman passes it over
	if check, wanted := have.Healthcheck, stack.Value(asked.Healthcheck); check != nil {
		byDefault(&check.Interval, wanted.Interval, 30*time.Second)
		byDefault(&check.Timeout, wanted.Timeout, 30*time.Second)
		byDefault(&check.Retries, wanted.Retries, 3)
		check.StartInterval = wanted.StartInterval // likewise
	}
	added := []string{
		"container=podman", "HOSTNAME=" + have.Hostname, "TERM=xterm", "HOME=/", "HOME=/root", "HOME=" + have.WorkingDir,
		"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
	}
	have.Env = slices.DeleteFunc(have.Env, func(entry string) bool {
		key, _, _ := strings.Cut(entry, "=")
		// HOME comes from the image's passwd, so it can be anything. An import keeps it in doubt.
		automatic := slices.Contains(added, entry) || key == "HOME" && asked.Labels[labelMeta] != ""
		return automatic && !slices.ContainsFunc(asked.Env, func(own string) bool { return strings.HasPrefix(own, key+"=") })
	})
}

func (p podmanReading) readHost() {
	have, asked := p.HostConfig, p.host
	byDefault(&have.PidMode, asked.PidMode, "private")
	byDefault(&have.UTSMode, asked.UTSMode, "private")
	byDefault(&have.CgroupParent, asked.CgroupParent, "user.slice")
	prefer(&have.ShmSize, defaultShmSize, have.ShmSize == podmanShmSize && asked.ShmSize == 0)
	prefer(&have.IpcMode, cmp.Or(asked.IpcMode, container.IPCModePrivate), have.IpcMode.IsShareable() && asked.IpcMode == "")
	prefer(&have.UsernsMode, asked.UsernsMode, (have.UsernsMode == "") == (asked.UsernsMode == "" || asked.UsernsMode.IsHost()))
	prefer(&have.PidsLimit, nil, asked.PidsLimit == nil && stack.Value(have.PidsLimit) == podmanPidsLimit)
	prefer(&have.MemorySwappiness, nil, stack.Value(have.MemorySwappiness) <= 0 && asked.MemorySwappiness == nil)
	prefer(&have.Init, asked.Init, stack.Value(have.Init) == stack.Value(asked.Init))
	prefer(&have.OomScoreAdj, 0, asked.OomScoreAdj == 0 && have.OomScoreAdj > 0) // rootless, it cannot go below Podman's own
	have.Runtime = asked.Runtime
	if have.NanoCPUs != 0 && asked.CPUQuota == 0 {
		have.CPUPeriod, have.CPUQuota = 0, 0
	} else {
		have.NanoCPUs = 0
		byDefault(&have.CPUPeriod, asked.CPUPeriod, 100000)
	}
	if have.Privileged || slices.Equal(boundingSet(have), boundingSet(&asked)) {
		have.CapAdd, have.CapDrop = asked.CapAdd, asked.CapDrop
	}
	have.SecurityOpt = slices.DeleteFunc(have.SecurityOpt, func(option string) bool { return option == "unmask=all" && have.Privileged })
	maps.DeleteFunc(have.Annotations, func(key, _ string) bool {
		_, own := asked.Annotations[key]
		return !own && slices.ContainsFunc([]string{"io.container.", "io.podman.", "io.kubernetes.cri-o.", "org.opencontainers.", "org.systemd."},
			func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	})
	for _, limit := range have.Ulimits {
		limit.Name = ulimitName(limit)
	}
	for i, device := range have.Devices {
		have.Devices[i].CgroupPermissions = "rwm"
		for _, wanted := range asked.Devices {
			prefer(&have.Devices[i], wanted, wanted.PathOnHost == device.PathOnHost && wanted.PathInContainer == device.PathInContainer)
		}
	}
}

// boundingSet lists the capabilities that a container ends up with.
func boundingSet(host *container.HostConfig) []string {
	dropped := capabilities(host.CapDrop)
	kept := slices.DeleteFunc(slices.Clone(podmanCapabilities), func(name string) bool {
		return slices.Contains(dropped, name) || slices.Contains(dropped, "ALL")
	})
	return capabilities(append(kept, host.CapAdd...))
}

func (p podmanReading) readNetworks() {
	have, attached := p.HostConfig, stack.Value(p.NetworkSettings).Networks
	for name := range attached {
		prefer(&have.NetworkMode, container.NetworkMode(name), have.NetworkMode.IsBridge() && name != podmanNetwork && name != network.NetworkBridge)
	}
	for _, a := range p.networks {
		if settings, fixed := attached[a.network], stack.Value(a.settings.IPAMConfig); settings != nil {
			settings.IPAMConfig = new(network.EndpointIPAMConfig)
			prefer(&settings.IPAMConfig.IPv4Address, fixed.IPv4Address, fixed.IPv4Address == settings.IPAddress)
			prefer(&settings.IPAMConfig.IPv6Address, fixed.IPv6Address, fixed.IPv6Address == settings.GlobalIPv6Address)
		}
	}
	for port, bindings := range have.PortBindings {
		unmatched := slices.Clone(p.host.PortBindings[port])
		for i, binding := range bindings {
			prefer(&bindings[i].HostIP, netip.Addr{}, binding.HostIP == netip.IPv4Unspecified())
			if n := slices.IndexFunc(unmatched, func(asked network.PortBinding) bool {
				return (asked.HostIP == binding.HostIP || asked.HostIP == bindings[i].HostIP) && slices.Contains([]string{"", "0", binding.HostPort}, asked.HostPort)
			}); n >= 0 {
				bindings[i], unmatched = unmatched[n], slices.Delete(slices.Clone(unmatched), n, n+1)
			}
		}
		prefer(&bindings, p.host.PortBindings[port], len(unmatched) == 0 && len(bindings) == len(p.host.PortBindings[port]))
		have.PortBindings[port] = bindings
	}
}

// readMounts keeps only the options of a mount, since its source is compared by itself. Of those Podman tells only
// the propagation. It returns the mounts of type tmpfs, which it lists with the service's `tmpfs`.
func (p podmanReading) readMounts(borrowed []stack.Mount) (tmpfs []stack.Mount) {
	have := p.HostConfig
	have.Binds = nil
	askedAt := func(target string) mount.Mount {
		if i := slices.IndexFunc(p.host.Mounts, func(m mount.Mount) bool { return m.Target == target }); i >= 0 {
			return p.host.Mounts[i]
		}
		return mount.Mount{}
	}
	for _, point := range p.Mounts {
		source, private := cmp.Or(point.Name, point.Source), strings.HasSuffix(string(point.Propagation), "private") || point.Propagation == ""
		if i := slices.IndexFunc(p.host.Binds, func(bind string) bool { return bindTarget(bind) == point.Destination }); i >= 0 && private {
			have.Binds = append(have.Binds, p.host.Binds[i])
			continue
		}
		m := askedAt(point.Destination)
		if m.Target == "" && slices.ContainsFunc(borrowed, func(b stack.Mount) bool { return b.Source == source && b.Target == point.Destination }) {
			continue
		}
		m.Type, m.Source, m.Target = point.Type, source, point.Destination
		if options := stack.Value(m.BindOptions); !private || options.Propagation != "" {
			options.Propagation, m.BindOptions = point.Propagation, &options
		}
		have.Mounts = append(have.Mounts, m)
	}
	for path, options := range have.Tmpfs {
		own := chosenTmpfsOptions(options)
		if askedAt(path).Type != mount.TypeTmpfs {
			asked := p.host.Tmpfs[path]
			if have.Tmpfs[path] = strings.Join(own, ","); slices.Equal(own, chosenTmpfsOptions(asked)) {
				have.Tmpfs[path] = asked
			}
			continue
		}
		m := mount.Mount{Type: mount.TypeTmpfs, Target: path, TmpfsOptions: new(mount.TmpfsOptions)}
		for _, option := range own {
			if size, ok := strings.CutPrefix(option, "size="); ok {
				m.TmpfsOptions.SizeBytes, _ = strconv.ParseInt(size, 10, 64) // what does not parse is a difference
			} else if mode, ok := strings.CutPrefix(option, "mode="); ok {
				bits, _ := strconv.ParseUint(mode, 8, 32)
				m.TmpfsOptions.Mode = os.FileMode(bits)
			}
		}
		delete(have.Tmpfs, path)
		have.Mounts, tmpfs = append(have.Mounts, m), append(tmpfs, stack.Mount{Target: path, ReadOnly: slices.Contains(own, "ro")})
	}
	return tmpfs
}

func chosenTmpfsOptions(options string) []string {
	return slices.DeleteFunc(strings.Split(options, ","), func(option string) bool {
		return slices.Contains([]string{"", "rw", "rprivate", "nosuid", "nodev", "tmpcopyup", "mode=0"}, option)
	})
}
