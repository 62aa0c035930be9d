package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"tutti/internal/stack"
)

func TestParityOfTheCorpus(t *testing.T) {
	corpus, compose := needCorpus(t, "awesome-compose"), needCompose(t)
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(corpus, "*", "*compose.y*ml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no projects in %s (%v)", corpus, err)
	}
	for _, file := range files {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			t.Parallel()
			p := parity{project: newDockerProject(t), compose: compose, flags: []string{"-f", filepath.Base(file)}}
			must(t, os.CopyFS(p.dir, os.DirFS(filepath.Dir(file))))
			// One project fixes a subnet inside the pool that the engine hands to other tests.
			p.write(filepath.Base(file), strings.ReplaceAll(p.read(filepath.Base(file)), "172.20.0.", "10.213.20."))
			p.flags = append(p.flags, "-p", p.name)
			model := p.sameConfig()
			for _, secret := range objectsAt(model, "secrets") {
				name, err := filepath.Rel(p.dir, secret["file"].(string))
				must(t, err)
				p.write(name, "the corpus holds only the Compose files")
			}
			p.write("stand-ins.yaml", p.standIns(model))
			p.flags = append(p.flags, "-f", "stand-ins.yaml")
			p.sameObjects(model)
		})
	}
}

func TestParityOfEveryField(t *testing.T) {
	p := parity{compose: needCompose(t)}
	t.Parallel()
	p.project = newDockerProject(t)
	must(t, os.CopyFS(p.dir, os.DirFS("testdata/every-field")))
	p.project = p.with("FROM_SHELL=shell", "TOKEN=sesame")

	for _, flags := range [][]string{{"--profile", "*"}, {"--env-file", "files/other.env"}} {
		p.flags = flags
		p.sameConfig()
	}
	p.flags = []string{"--profile", "extra"}
	outsider := p.name + "-outsider"
	p.other("docker", "create", "--name", outsider, "busybox")
	t.Cleanup(func() { p.other("docker", "rm", "-v", outsider) })
	p.sameObjects(p.sameConfig())
}

// notInEveryField says why a service key is missing from testdata/every-field.
var notInEveryField = map[string]string{
	"name":               "is the service's key, not a field of the file",
	"provider":           "makes no container under Compose; TestComposeProviderUnderBothTools compares it",
	"models":             "is unsupported",
	"dockerfile":         "is Compose 1's, and the schema refuses it",
	"log_driver":         "is Compose 1's, and the schema refuses it",
	"log_opt":            "is Compose 1's, and the schema refuses it",
	"volume_driver":      "is Compose 1's, and the schema refuses it",
	"umask":              "is newer than Compose 5.5, which refuses it",
	"pull_refresh_after": "is newer than Compose 5.5, which drops it",
	"net":                "is Compose 1's, and the schema refuses it",
}

func TestParityFilesUseEveryServiceKey(t *testing.T) {
	data, err := os.ReadFile("testdata/every-field/compose.yaml")
	must(t, err)
	var file struct{ Services map[string]map[string]any }
	must(t, yaml.Unmarshal(data, &file))
	used := map[string]any{}
	for _, service := range file.Services {
		maps.Copy(used, service)
	}
	for _, field := range stack.Fields(reflect.TypeFor[types.ServiceConfig]()) {
		_, isUsed := used[field.Key]
		if reason, excused := notInEveryField[field.Key]; isUsed == excused {
			t.Errorf("%s: used in the file: %t; excused: %q", field.Key, isUsed, reason)
		}
	}
}

// parity runs both tools on one project, with the same global flags.
type parity struct {
	*project
	compose, flags []string
}

func (p parity) byCompose(args ...string) result {
	p.t.Helper()
	return p.startCommand(p.command(p.compose[0], slices.Concat(p.compose[1:], p.flags, args)...)).wait()
}

func (p parity) byTutti(args ...string) result {
	p.t.Helper()
	return p.try(slices.Concat(p.flags, args)...)
}

type jsonObject = map[string]any

func objectAt(object jsonObject, path ...string) jsonObject {
	for _, key := range path {
		object, _ = object[key].(jsonObject)
	}
	return object
}

func objectsAt(object jsonObject, path ...string) map[string]jsonObject {
	children := map[string]jsonObject{}
	for key, child := range objectAt(object, path...) {
		children[key], _ = child.(jsonObject)
	}
	return children
}

// sameConfig compares what `config` prints, and returns it.
func (p parity) sameConfig() jsonObject {
	p.t.Helper()
	want := decode[jsonObject](p.byCompose("config", "--format", "json").exits(0))
	got := decode[jsonObject](p.byTutti("config", "--format", "json").exits(0))
	// A listed difference: tutti shows what a pre_start hook inherits from its service.
	for name, service := range objectsAt(got, "services") {
		hooks, _ := service["pre_start"].([]any)
		written, _ := objectAt(want, "services", name)["pre_start"].([]any)
		for i := range min(len(hooks), len(written)) {
			maps.DeleteFunc(hooks[i].(jsonObject), func(key string, _ any) bool { return written[i].(jsonObject)[key] == nil })
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		p.t.Errorf("config %v (-Compose +tutti):\n%s", p.flags, diff)
	}
	return want
}

// standIns writes an override file that needs no image but busybox, and takes no name outside the project.
func (p parity) standIns(model jsonObject) string {
	file := "services:\n"
	for name, service := range objectsAt(model, "services") {
		file += "  " + name + ":\n    image: busybox\n    build: !reset null\n    platform: !reset null\n"
		if own, ok := service["container_name"].(string); ok {
			file += "    container_name: " + p.name + "-named-" + own + "\n"
		}
		// The engine refuses a runtime that it lacks, whichever tool asks.
		if runtime, ok := service["runtime"]; ok {
			p.t.Logf("%s: dropped the runtime %s for both tools", name, runtime)
			file += "    runtime: !reset null\n"
		}
	}
	for _, kind := range []string{"networks", "volumes"} {
		for key, object := range objectsAt(model, kind) {
			if !strings.HasPrefix(object["name"].(string), p.name) {
				p.t.Fatalf("%s.%s is named %s, which may be someone's own", kind, key, object["name"])
			}
		}
	}
	return file
}

// sameObjects has each tool create the project, starting nothing, and compares what the engine then holds.
func (p parity) sameObjects(model jsonObject) {
	p.t.Helper()
	made := func(tool func(...string) result) jsonObject {
		defer func() { tool("down", "-v").exits(0) }()
		tool("up", "--no-start").exits(0)
		return p.inspectAll(model)
	}
	want, got := made(p.byCompose), made(p.byTutti)
	if len(objectAt(want, "container")) == 0 {
		p.t.Fatal("Compose made no container")
	}
	listedDifferences(want, got)
	if diff := cmp.Diff(want, got); diff != "" {
		p.t.Errorf("docker inspect (-Compose +tutti):\n%s", diff)
	}
}

// dropComposeQuirks takes out what only Compose writes: a label of its own, and a container's fixed IPv6 address
// repeated as its gateway, which the engine overwrites at the start.
func dropComposeQuirks(endpoints map[string]jsonObject) {
	for _, endpoint := range endpoints {
		delete(endpoint, "IPv6Gateway")
	}
}

// listedDifferences takes out what docs/reference/compose.md says is different.
func listedDifferences(want, got jsonObject) {
	for _, objects := range []jsonObject{want, got} {
		for _, container := range objectsAt(objects, "container") {
			dropComposeQuirks(objectsAt(container, "NetworkSettings", "Networks"))
		}
	}
	// Compose does not pass ipam.options on.
	for name, network := range objectsAt(got, "network") {
		if ipam := objectAt(network, "IPAM"); len(objectAt(ipam, "Options")) > 0 {
			ipam["Options"] = objectAt(want, "network", name, "IPAM")["Options"]
		}
	}
}

var longID = regexp.MustCompile(`"(container:)?[0-9a-f]{64}"|/[0-9a-f]{64}/`)

// inspectAll returns the project's objects by kind and name, without ids, times and the tools' own labels.
func (p parity) inspectAll(model jsonObject) jsonObject {
	p.t.Helper()
	all := jsonObject{}
	for kind, list := range map[string]string{"container": "-aq", "network": "-q", "volume": "-q"} {
		ids := strings.Fields(p.other("docker", kind, "ls", list, "--filter", "label=com.docker.compose.project="+p.name))
		if len(ids) == 0 {
			continue
		}
		text := p.other("docker", append([]string{kind, "inspect"}, ids...)...)
		var objects []jsonObject
		must(p.t, json.Unmarshal([]byte(text), &objects))
		if kind == "container" {
			// A reference to another container must still name the right one.
			for _, object := range objects {
				id, name := object["Id"].(string), "<"+object["Name"].(string)+">"
				text = strings.NewReplacer(id, name, id[:12], name).Replace(text)
			}
		}
		objects = nil
		must(p.t, json.Unmarshal([]byte(longID.ReplaceAllStringFunc(text, func(id string) string { return id[:1] + "<id>" + id[len(id)-1:] })), &objects))
		byName := jsonObject{}
		for _, object := range objects {
			normalizeInspected(kind, object, model)
			byName[object["Name"].(string)] = object
		}
		all[kind] = byName
	}
	return all
}

func normalizeInspected(kind string, object, model jsonObject) {
	for _, key := range []string{"Created", "CreatedAt", "GraphDriver"} {
		delete(object, key)
	}
	labels := objectAt(object, "Labels")
	switch kind {
	case "container":
		labels = objectAt(object, "Config", "Labels")
		// Compose fills these from Go maps, so their order changes from run to run.
		for holder, keys := range map[string][]string{"": {"Mounts"}, "Config": {"Env"}, "HostConfig": {"Binds", "Mounts", "Ulimits", "ExtraHosts", "Links"}} {
			for _, key := range keys {
				list, _ := objectAt(object, strings.Fields(holder)...)[key].([]any)
				slices.SortFunc(list, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			}
		}
		for _, endpoints := range [][]string{{"NetworkSettings", "Networks"}, {"Config", "NetworkingConfig", "EndpointsConfig"}} {
			for _, endpoint := range objectsAt(object, endpoints...) {
				links, _ := endpoint["Links"].([]any) // in the order that the engine lists containers
				slices.SortFunc(links, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			}
		}
		if dependencies, ok := labels["com.docker.compose.depends_on"].(string); ok {
			labels["com.docker.compose.depends_on"] = slices.Sorted(strings.SplitSeq(dependencies, ","))
		}
	case "network":
		if objectAt(model, "networks", labels["com.docker.compose.network"].(string), "ipam")["config"] == nil {
			delete(objectAt(object, "IPAM"), "Config") // the engine picked the subnet
			delete(object, "Status")
		}
	}
	for key := range labels {
		switch {
		case strings.HasPrefix(key, "tutti."), key == "com.docker.compose.config-hash" && kind != "container":
			delete(labels, key)
		case key == "com.docker.compose.config-hash", key == "com.docker.compose.version":
			labels[key] = "<present>"
		}
	}
}
