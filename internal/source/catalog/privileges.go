package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/secret"
	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// audit lists what a stack does beyond running containers of its own.
type audit struct {
	sandbox *composefile.Sandbox
	hider   *secret.Hider
	service string
	// writable holds the folders of the app in which its containers can make links.
	writable []string
	found    []stack.Privilege
}

func privilegesOf(s *stack.Stack, sandbox *composefile.Sandbox) []stack.Privilege {
	a := &audit{sandbox: sandbox, hider: secret.NewHider(sandbox.Secrets), writable: writableFolders(s, sandbox)}
	for _, name := range s.Names() {
		a.service = name
		a.review(s.Services[name])
	}
	a.service = ""
	for _, use := range s.Uses() {
		a.addIf(use.Service != "", "it is given the addresses and credentials of %s", use)
	}
	return a.found
}

func writableFolders(s *stack.Stack, sandbox *composefile.Sandbox) (folders []string) {
	if s.Away != nil { // a pod gets copies
		return nil
	}
	for _, name := range s.Names() {
		c := &s.Services[name].Compose
		mounts := c.Volumes
		for _, hook := range c.PreStart {
			mounts = slices.Concat(mounts, hook.Volumes)
		}
		for _, mount := range mounts {
			if mount.Type == types.VolumeTypeBind && !mount.ReadOnly && sandbox.Holds(mount.Source) {
				folders = append(folders, filepath.Clean(mount.Source))
			}
		}
	}
	return folders
}

// reviewSource looks at a path within the app that is mounted. The engine follows links anew at each start, so
// whoever can write the folder above the path decides what is mounted.
func (a *audit) reviewSource(source string) {
	source = filepath.Clean(source)
	if slices.ContainsFunc(a.writable, func(folder string) bool { return folder != source && appfiles.Within(folder, source) }) {
		a.addIf(true, "mounts .%s, which the app can replace with a link to a path outside it", strings.TrimPrefix(source, a.sandbox.Dir))
	}
}

// add guesses at no secret, or an app could hide from the user what it asks consent for.
func (a *audit) add(what, detail string) {
	p := stack.Privilege{Service: a.service, What: a.hider.Replace(what), Detail: text.OneLine(a.hider.Replace(detail))}
	if !slices.Contains(a.found, p) {
		a.found = append(a.found, p)
	}
}

func (a *audit) addIf(applies bool, format string, args ...any) {
	if applies {
		a.add(fmt.Sprintf(format, args...), "")
	}
}

// command shows a command line, unless a secret is in it, which quoting may have put beyond hiding.
func (a *audit) command(words []string) string {
	line := strings.Join(words, " ")
	if slices.ContainsFunc(a.sandbox.Secrets, func(value string) bool { return strings.ContainsAny(value, "'\"\\$`") }) {
		return ""
	}
	return strings.TrimPrefix(line, "/bin/sh -c ")
}

func (a *audit) review(s *stack.Service) {
	switch provider := stack.Value(s.Provider); {
	case s.Kind() == stack.Process:
		a.add("runs as a host process, with all your rights", a.command(s.Tutti.Process.Command))
		a.addIf(!a.sandbox.Holds(s.Tutti.Process.WorkingDir), "works in a path outside the app, %s", s.Tutti.Process.WorkingDir)
		return
	case provider.Kind == stack.Chart:
		a.add("installs a Helm chart, which may do all that you may on the cluster", strings.Join(s.Compose.Provider.Options["chart"], " "))
	case provider.Kind == stack.Cloud:
		where := provider.Bucket.Where
		a.add("makes a bucket in your cloud account, with your credentials", strings.Join(strings.Fields(string(where.Cloud)+" "+where.Profile+where.Project+" "+provider.Bucket.Name), " "))
	case provider.Kind == stack.Declared && provider.Image != "":
		a.add("runs a provider command in a container", provider.Image)
	case provider.Kind == stack.Declared, provider.Kind == stack.Plugin:
		a.add("runs a provider command on this machine, with all your rights", a.command(provider.Command))
	}
	c := &s.Compose
	a.reviewContainer(&c.ContainerSpec)
	for i := range c.PreStart {
		a.reviewContainer(&c.PreStart[i].ContainerSpec)
	}
	for _, hook := range slices.Concat(c.PostStart, c.PreStop) {
		a.addIf(hook.Privileged, "runs a privileged hook")
	}
	a.addIf(len(stack.Value(stack.Value(c.Deploy).Resources.Reservations).Devices) > 0, "reserves devices of the host")
	a.addIf(len(c.ExternalLinks) > 0, "links to the containers %s", strings.Join(c.ExternalLinks, ", "))
	for _, key := range slices.Sorted(maps.Keys(s.Volumes)) {
		v := s.Volumes[key]
		a.addIf(bool(v.External), "mounts the volume %s, which is not its own", v.Name)
		a.addIf(cmp.Or(v.Driver, "local") != "local" || len(v.DriverOpts) > 0, "has the volume %s on a path or device outside the app, %s", key, cmp.Or(v.DriverOpts["device"], v.Driver, "by its driver_opts"))
	}
	for _, key := range slices.Sorted(maps.Keys(s.Networks)) {
		n := s.Networks[key]
		a.addIf(bool(n.External), "joins the network %s, which is not its alone", n.Name)
		a.addIf(cmp.Or(n.Driver, "bridge") != "bridge" || n.DriverOpts["com.docker.network.bridge.name"] != "", "attaches the network %s to the host's", key)
	}
	for _, file := range s.Files {
		a.addIf(file.External != "", "reads %s, which is not its own", file.External)
		a.reviewSource(file.Path)
	}
	if c.Build != nil {
		a.reviewBuild(c.Build, c.Image)
	}
}

func (a *audit) reviewContainer(c *types.ContainerSpec) {
	a.addIf(c.Privileged, "runs privileged, as root on the host")
	a.addIf(len(c.CapAdd) > 0, "takes the privileges (cap_add) %s", strings.Join(c.CapAdd, ", "))
	for _, option := range c.SecurityOpt {
		if strings.HasPrefix(option, "seccomp={") {
			option = "a seccomp profile of its own"
		}
		a.addIf(!strings.HasPrefix(option, "no-new-privileges"), "changes its confinement (security_opt) with %s", option)
	}
	for _, device := range c.Devices {
		a.addIf(true, "uses the device %s", device.Source)
	}
	a.addIf(len(c.DeviceCgroupRules) > 0, "may use the devices %s", strings.Join(c.DeviceCgroupRules, ", "))
	a.addIf(len(c.Gpus) > 0, "uses the host's GPU devices")
	a.addIf(c.Runtime != "", "runs under the runtime %s", c.Runtime)
	a.addIf(c.CgroupParent != "", "joins the host's control group %s", c.CgroupParent)
	a.addIf(c.UseAPISocket, "controls the Docker engine, and reads your registry credentials")
	a.addIf(c.CredentialSpec != nil, "reads a credential_spec of the host")
	a.addIf(c.VolumeDriver != "", "keeps its volumes with the driver %s", c.VolumeDriver)
	logDriver := cmp.Or(stack.Value(c.Logging).Driver, c.LogDriver)
	a.addIf(!slices.Contains([]string{"", "json-file", "local", "none"}, logDriver), "has the engine send its logs to %s", logDriver)
	for _, namespace := range [][2]string{{"network_mode", c.NetworkMode}, {"pid", c.Pid}, {"ipc", c.Ipc}, {"uts", c.Uts}, {"userns_mode", c.UserNSMode}, {"cgroup", c.Cgroup}} {
		switch key, mode := namespace[0], namespace[1]; {
		case mode == "host":
			a.addIf(true, "shares a namespace of the host (%s: host)", key)
		case !slices.Contains([]string{"", "none", "private", "shareable", "bridge", "default"}, mode) && !strings.HasPrefix(mode, types.ServicePrefix):
			a.addIf(true, "shares a namespace that is not its own (%s: %s)", key, mode)
		}
	}
	for _, from := range c.VolumesFrom {
		a.addIf(strings.HasPrefix(from, types.ContainerPrefix), "mounts the volumes of %s", from)
	}
	for _, mount := range c.Volumes {
		if slices.Contains([]string{types.VolumeTypeVolume, types.VolumeTypeTmpfs, types.VolumeTypeImage}, mount.Type) {
			continue
		}
		if a.sandbox.Holds(mount.Source) {
			a.reviewSource(mount.Source)
			continue
		}
		a.addIf(mount.ReadOnly, "mounts a path outside the app, %s, read-only", mount.Source)
		a.addIf(!mount.ReadOnly, "mounts a path outside the app, %s", mount.Source)
	}
}

func (a *audit) reviewBuild(b *types.BuildConfig, image string) {
	a.addIf(b.Privileged || len(b.Entitlements) > 0, "is built with privileges")
	a.addIf(!slices.Contains([]string{"", "default", "none"}, b.Network), "is built in the network %s", b.Network)
	for _, key := range b.SSH {
		a.addIf(true, "is built with your SSH keys (%s)", cmp.Or(key.Path, key.ID))
	}
	for _, cache := range b.CacheFrom {
		a.addIf(strings.Contains(cache, "="), "is built from the cache %s", cache)
	}
	for _, cache := range b.CacheTo {
		a.addIf(true, "writes its build to the cache %s", cache)
	}
	for _, tag := range append([]string{image}, b.Tags...) {
		a.addIf(tag != "", "replaces the image %s with its build", tag)
	}
}

// unapproved lists the privileges that are not among those agreed to.
func unapproved(wanted, agreed []stack.Privilege) []stack.Privilege {
	return slices.DeleteFunc(slices.Clone(wanted), func(p stack.Privilege) bool {
		return slices.ContainsFunc(agreed, func(q stack.Privilege) bool { return p.Service == q.Service && p.What == q.What })
	})
}
