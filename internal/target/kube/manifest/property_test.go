package manifest

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"tutti/internal/stack"
)

// checkValid holds names and labels against the API server's own rules, and sees that all that a pod names is there.
func checkValid(t failer, m *Manifest, stackName string) {
	t.Helper()
	check := func(ok bool, format string, args ...any) {
		t.Helper()
		if !ok {
			t.Fatalf(format, args...)
		}
	}
	made := map[Ref]Object{}
	for _, o := range m.Objects() {
		made[RefOf(o)] = o
		rule := apivalidation.NameIsDNSSubdomain
		if kind := RefOf(o).Kind; kind == KindService || kind == KindJob {
			rule = apivalidation.NameIsDNS1035Label
		}
		problems := apivalidation.ValidateObjectMetaAccessor(o, true, rule, field.NewPath("metadata"))
		check(len(problems) == 0, "%s: %v", RefOf(o), problems)
		for key, value := range Owner(stackName) {
			check(o.GetLabels()[key] == value, "%s lacks the label %s", RefOf(o), key)
		}
		if service, ok := o.(*corev1.Service); ok {
			names := map[string]bool{}
			for _, p := range service.Spec.Ports {
				check(isLabel(p.Name) && !names[p.Name], "%s has the port %q", RefOf(o), p.Name)
				names[p.Name] = true
			}
		}
	}
	for _, s := range m.Services {
		pod, volumes := TemplateOf(s.Workload), map[string]bool{}
		problems := append(metavalidation.ValidateLabels(pod.Labels, nil), apivalidation.ValidateAnnotations(pod.Annotations, nil)...)
		check(len(problems) == 0, "the pod of %s: %v", s.Name, problems)
		for _, v := range pod.Spec.Volumes {
			check(isLabel(v.Name) && !volumes[v.Name], "%s has the volume %q", s.Name, v.Name)
			volumes[v.Name] = true
			check(v.PersistentVolumeClaim == nil || made[Ref{KindClaim, v.PersistentVolumeClaim.ClaimName}] != nil, "%s has no claim", v.Name)
			check(v.ConfigMap == nil || made[Ref{KindConfigMap, v.ConfigMap.Name}] != nil, "%s has no ConfigMap", v.Name)
		}
		for _, c := range append(pod.Spec.InitContainers, pod.Spec.Containers...) {
			check(isLabel(c.Name), "%s has the container %q", s.Name, c.Name)
			for _, mount := range c.VolumeMounts {
				check(volumes[mount.Name], "%s mounts the unknown %s", c.Name, mount.Name)
			}
			for _, variable := range c.Env {
				from := variable.ValueFrom.SecretKeyRef
				_, there := made[Ref{KindSecret, from.Name}].(*corev1.Secret).Data[from.Key]
				check(there && dataKey(from.Key) == from.Key, "%s has the key %q", from.Name, from.Key)
			}
		}
	}
}

// drawFile returns a file with awkward names, and its services.
func drawFile(t *rapid.T) (file string, services []string) {
	distinct := func(label, pattern string, least int) []string {
		name := rapid.StringMatching(pattern).Filter(func(name string) bool { return !strings.HasPrefix(name, "x-") }) // which is an extension
		return rapid.SliceOfNDistinct(name, least, 3, fold).Draw(t, label)
	}
	const anyName = `[a-zA-Z0-9_][a-zA-Z0-9._-]{0,8}([a-z]{70})?`
	services = distinct("services", `s[a-z0-9]{1,4}(-[a-z]{57})?`, 1)
	volumes, configs, networks := distinct("volumes", anyName, 1), distinct("configs", anyName, 1), distinct("networks", anyName, 1)
	var out strings.Builder
	out.WriteString("services:\n")
	for i, name := range services {
		pick := func(names []string) string { return rapid.SampledFrom(names).Draw(t, "pick") }
		fmt.Fprintf(&out, "  %s:\n    image: a\n    networks: [%q]\n    volumes: [{type: volume, source: %q, target: /a}, /b/%s]\n    configs: [{source: %q, target: /c}]\n",
			name, pick(networks), pick(volumes), pick(volumes), pick(configs))
		if i > 0 && rapid.Bool().Draw(t, "depends") {
			fmt.Fprintf(&out, "    depends_on: {%s: {condition: %s}}\n", pick(services[:i]), pick([]string{"service_started", "service_completed_successfully"}))
		}
		for _, key := range []string{"environment", "labels"} {
			fmt.Fprintf(&out, "    %s:\n", key)
			for _, name := range distinct(key, `[a-zA-Z][a-zA-Z0-9:/._-]{0,70}`, 1) {
				fmt.Fprintf(&out, "      %q: %q\n", name, rapid.StringMatching(`[a-z /]{0,70}`).Draw(t, "value"))
			}
		}
		out.WriteString("    pre_start: [{command: [a]}]\n    expose: [1]\n    x-tutti:\n      endpoints:\n")
		for j, endpoint := range distinct("endpoints", `tcp-1|[a-zA-Z0-9][a-zA-Z0-9_-]{0,70}`, 1) {
			fmt.Fprintf(&out, "        %q: {port: %d}\n", endpoint, j+2)
		}
	}
	declare := func(section string, names []string, body string) {
		out.WriteString(section + ":\n")
		for _, name := range names {
			fmt.Fprintf(&out, "  %q: {%s}\n", name, body)
		}
	}
	declare("volumes", volumes, "")
	declare("configs", configs, "content: a")
	declare("networks", networks, "")
	return out.String(), services
}

func TestAnyFileGivesTheSameValidObjects(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		file, services := drawFile(t)
		in := loadIn(t, dir, file)
		before := stack.DigestOf(in.Services)
		whole := translated(t, in)
		checkValid(t, whole, "shop")
		equal(t, "the input", stack.DigestOf(in.Services), before)

		again := translated(t, loadIn(t, dir, file))
		equal(t, "a second time", yamlOf(t, again), yamlOf(t, whole))
		equal(t, "its notices", again.Notices, whole.Notices)
		for _, o := range translated(t, loadIn(t, dir, file, rapid.SampledFrom(services).Draw(t, "selected"))).Objects() {
			equal(t, "an object of a selection", plain(o), plain(find(t, whole, RefOf(o).String())))
		}
	})
}

var awkwardText = rapid.OneOf(rapid.String(), rapid.StringMatching(`[a \n\t:#'"$(){}-]{0,12}`),
	rapid.SampledFrom([]string{"no", "On", "~", "1e3", "0o7", "1:30", "2026-01-02", ".inf", "<<", "=", "a\n\n", "a\n---\n", "a\r\n", "é\u0085"}))

func TestKubectlReadsBackAnyText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.MapOfN(rapid.StringMatching(`no|1|[a-z.]{1,3}`), awkwardText, 1, 20).Draw(t, "data")
		objects := []Object{&corev1.ConfigMap{Data: data}}
		var fromYAML corev1.ConfigMap
		out, err := YAML(objects)
		must(t, err)
		must(t, yaml.Unmarshal(out, &fromYAML))
		equal(t, "from YAML", fromYAML.Data, data)
		equal(t, "documents", strings.Count(string(out), "\n---"), 0)

		var list struct{ Items []corev1.ConfigMap }
		out, err = JSON(objects)
		must(t, err)
		must(t, json.Unmarshal(out, &list))
		equal(t, "from JSON", list.Items[0].Data, data)
	})
}

// expansion is what the kubelet replaces in a command: $$ by $, and $(NAME) by a value.
var expansion = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

func TestCommandsStayLiteral(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.StringMatching(`[$()aé]{0,10}`).Draw(t, "word")
		expand := func(text string) string {
			return expansion.ReplaceAllStringFunc(text, func(match string) string { return map[bool]string{true: "$", false: "VALUE"}[match == "$$"] })
		}
		equal(t, "expanded", expand(literal([]string{word})[0]), word)
		equal(t, "before a variable", expand(escape(word, "$")+"$(A)"), word+"VALUE")
	})
}
