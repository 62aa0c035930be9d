package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/source/catalog/appfiles"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

const excludeKey = "exclude_from_hc"

// mountKeys are the ones that Coolify adds to a mount.
var mountKeys = []string{"content", "is_directory", "isDirectory"}

// adaptation rewrites one of Coolify's templates as a plain Compose file.
type adaptation struct {
	*template
	variables map[string]string
	ports     map[string]int
	// lone is set for an app with no other files, whose own folders can only be for data.
	lone bool
}

func (a adaptation) apply(model composefile.Model) {
	services := mapping(model["services"])
	conditions := map[[2]string]bool{}
	for _, service := range services {
		for name, dependency := range mapping(mapping(service)["depends_on"]) {
			conditions[[2]string{name, str(mapping(dependency)["condition"])}] = true
		}
	}
	mounts := a.planMounts(services)
	for name, definition := range services {
		service := mapping(definition)
		if service == nil {
			continue
		}
		a.passVariables(service)
		mounts.rewrite(model, service)

		restart, excluded := types.RestartPolicyUnlessStopped, fmt.Sprint(service[excludeKey]) == "true"
		if excluded {
			restart = types.RestartPolicyOnFailure // it may be meant to end
			if !conditions[[2]string{name, types.ServiceConditionHealthy}] {
				service["healthcheck"] = composefile.Model{"disable": true}
			}
		}
		delete(service, excludeKey)
		ends := conditions[[2]string{name, types.ServiceConditionCompletedSuccessfully}] || mapping(service["x-tutti"])["job"] != nil
		if service["restart"] == nil && service["provider"] == nil && !ends {
			service["restart"] = restart
		}
		if !ends && !excluded {
			a.awaitSite(name, service)
		}
	}
	a.addEndpoints(services, a.ports)
}

var mention = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)

// passVariables gives a service the addresses that it declares. Coolify also hands every container every variable;
// here it gets those that its scripts and files mention.
func (a adaptation) passVariables(service composefile.Model) {
	own := environmentOf(service)
	for name, value := range own {
		if addressName.MatchString(name) && !strings.Contains(value, "$") {
			passVariable(service, name)
		}
	}
	var scripts []string
	for _, key := range []string{"command", "entrypoint", "healthcheck"} {
		for _, piece := range strings.Split(fmt.Sprint(service[key]), "$$")[1:] {
			scripts = append(scripts, "$"+strings.Split(piece, "$")[0])
		}
	}
	for _, mount := range list(service["volumes"]) {
		scripts = append(scripts, str(mapping(mount)["content"]))
	}
	for _, match := range mention.FindAllStringSubmatch(strings.Join(scripts, " "), -1) {
		if _, has := own[match[1]]; !has && a.variables[match[1]] != "" {
			passVariable(service, match[1])
		}
	}
}

// mountPlan says what becomes of the sources of binds.
type mountPlan struct {
	// contents holds the files that are written out in the template.
	contents map[string]string
	// folders are the ones that become volumes, so that they go with `uninstall -v` and can be had on a cluster.
	folders map[string]bool
	// volumes holds one spelling for each slug. To Coolify app_data and app-data are one volume.
	volumes map[string]string
}

func slug(volume string) string { return strings.ReplaceAll(strings.ToLower(volume), "_", "-") }

// splitMount returns a mount's source and target, from either of its forms.
func splitMount(mount any) (source, target string) {
	if long := mapping(mount); long != nil {
		source, target = str(long["source"]), str(long["target"])
	} else if parts := strings.Split(str(mount), ":"); len(parts) > 1 {
		source, target = parts[0], parts[1]
	}
	return strings.TrimSpace(source), strings.TrimSpace(target)
}

func (a adaptation) planMounts(services composefile.Model) mountPlan {
	plan := mountPlan{map[string]string{}, map[string]bool{}, map[string]string{}}
	var folders []string
	for _, name := range slices.Sorted(maps.Keys(services)) {
		for _, mount := range list(mapping(services[name])["volumes"]) {
			source, _ := splitMount(mount)
			if name := path.Clean(source); looseName.MatchString(source) {
				plan.volumes[slug(name)] = min(name, cmp.Or(plan.volumes[slug(name)], name))
			}
			if content, inline := mapping(mount)["content"].(string); inline {
				plan.contents[path.Clean(source)] = content
			} else if a.lone && strings.HasPrefix(source, "./") && !strings.Contains(source, "$") && !strings.Contains(source, "..") {
				folders = append(folders, path.Clean(source))
			}
		}
	}
	for _, folder := range folders {
		plan.folders[folder] = folder != "." && !slices.ContainsFunc(folders, func(other string) bool {
			return other != folder && (other == "." || appfiles.Within(folder, other) || appfiles.Within(other, folder))
		})
	}
	return plan
}

var (
	volumeName = regexp.MustCompile(`^[a-zA-Z0-9][\w.-]*$`)
	looseName  = regexp.MustCompile(`^\w[^$]*$`)
	notInName  = regexp.MustCompile(`[^a-z0-9]+`)
)

// nameFor makes a name that Docker and Kubernetes take, and that no other path has.
func nameFor(source string) string {
	base := strings.Trim(notInName.ReplaceAllString(strings.ToLower(path.Base(source)), "-"), "-")
	return cmp.Or(base[:min(len(base), 30)], "file") + "-" + stack.DigestOf(source)[2:8]
}

func (p mountPlan) rewrite(model, service composefile.Model) {
	mounts, isList := service["volumes"].([]any)
	if !isList {
		return
	}
	var kept []any
	for _, mount := range mounts {
		written, target := splitMount(mount)
		source, long := path.Clean(written), mapping(mount)
		content, inline := long["content"].(string)
		name := nameFor(source)
		if shared, found := p.contents[source]; !inline && found && written != "" && !volumeName.MatchString(written) {
			content, inline = shared, true
		} else if inline && (written == "" || content != shared) {
			name = nameFor(content)
		}
		if inline && target != "" {
			// Coolify writes the content as it is, and makes it executable.
			section(model, "configs")[name] = composefile.Model{"content": cmp.Or(strings.ReplaceAll(content, "$", "$$"), "\n")}
			service["configs"] = append(list(service["configs"]), composefile.Model{"source": name, "target": target, "mode": 0o755})
			continue
		}
		for _, key := range mountKeys {
			delete(long, key)
		}
		// Coolify takes whatever is no path for a volume, and declares it.
		switch named := looseName.MatchString(written) && (long == nil || long["type"] == types.VolumeTypeVolume); {
		case named && volumeName.MatchString(source):
			name = p.volumes[slug(source)]
		case !named && (!p.folders[source] || !strings.HasPrefix(written, "./")):
			kept = append(kept, mount)
			continue
		}
		section(section(model, "volumes"), name)
		if long == nil {
			mount = name + strings.TrimPrefix(strings.TrimSpace(str(mount)), written)
		} else {
			long["type"], long["source"] = types.VolumeTypeVolume, name
			delete(long, "bind")
		}
		kept = append(kept, mount)
	}
	if service["volumes"] = kept; kept == nil {
		delete(service, "volumes")
	}
}
