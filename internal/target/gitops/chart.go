package gitops

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/resource"
	"tutti/internal/secret"
	"tutti/internal/stack"
	"tutti/internal/target/gitops/flux"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

const ociScheme = "oci://"

// sourceOf returns the repository of a chart and its name there, or nothing if only this machine knows where it is.
func sourceOf(options resource.ChartOptions) (repository, chart string) {
	if at := strings.LastIndex(options.Chart, "/"); options.Repo == "" && strings.HasPrefix(options.Chart, ociScheme) && at >= len(ociScheme) {
		return options.Chart[:at], options.Chart[at+1:]
	}
	return options.Repo, options.Chart
}

func reviewChart(service *stack.Service) []stack.Notice {
	options, _ := resource.ChartOf(service.Provider) // Render reports it
	switch repository, _ := sourceOf(options); {
	case repository == "":
		return []stack.Notice{{Service: service.Name, Field: "provider.options.chart", Fatal: true, Message: "Flux cannot fetch it from this machine; publish it, and set `repo` or name it as oci://HOST/PATH"}}
	case options.Version == "":
		return []stack.Notice{{Service: service.Name, Field: "provider.options", Message: "with no `version`, Flux upgrades to each new one by itself"}}
	}
	return nil
}

// keepClaims has helm leave a chart's own claims, which an upgrade that no plan has seen could otherwise delete.
const keepClaims = `[{"kustomize": {"patches": [{"target": {"kind": "PersistentVolumeClaim"},
	"patch": "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: any, annotations: {helm.sh/resource-policy: keep}}}"}]}}]`

// renderChart makes a HelmRelease with its source, and a Secret of the values that must not be committed.
func (t *Target) renderChart(service *stack.Service, credentials []string) error {
	options, err := resource.ChartOf(service.Provider)
	if err != nil {
		return err
	}
	var public values
	decoder := json.NewDecoder(bytes.NewReader(options.Values))
	if decoder.UseNumber(); len(options.Values) > 0 {
		if err := decoder.Decode(&public); err != nil {
			return err
		}
	}
	const interval = "10m"
	source, release := flux.HelmRepositories.New().(*flux.HelmRepository), flux.HelmReleases.New().(*flux.HelmRelease)
	chart := &release.Spec.Chart.Spec
	if source.Spec.URL, chart.Chart = sourceOf(options); strings.HasPrefix(source.Spec.URL, ociScheme) {
		source.Spec.Type = "oci"
	}
	source.Name, source.Spec.Interval = service.Name, interval
	release.Name, release.Spec.ReleaseName, release.Spec.Interval, release.Spec.PostRenderers = service.Name, service.Name, interval, json.RawMessage(keepClaims)
	chart.Version, chart.SourceRef = options.Version, flux.Reference{Kind: source.Kind, Name: source.Name}
	if timeout := service.Tutti.ReadyTimeout; timeout != 0 {
		release.Spec.Timeout = timeout.String()
	}
	objects := []cluster.Object{source, release}
	if private := takeSecrets(public, credentials, false); len(private) > 0 {
		holder := cluster.Secrets.New().(*corev1.Secret)
		content, _ := json.Marshal(private) // it came from JSON
		// Flux notices new values at once only if the release itself changes.
		holder.Name = service.Name + "-values-" + stack.DigestOf([]string{service.Rendering.Salt, string(content)})[2:12]
		holder.Data = map[string][]byte{"values.yaml": content}
		release.Spec.ValuesFrom, objects = []flux.Reference{{Kind: holder.Kind, Name: holder.Name}}, append(objects, holder)
	}
	if len(public) > 0 {
		release.Spec.Values, _ = json.Marshal(public)
	}
	for _, o := range objects {
		labels := manifest.Owner(t.stack)
		maps.Copy(labels, manifest.Selector(t.stack, service.Name))
		o.SetLabels(labels)
		o.SetNamespace(t.client.Namespace)
	}
	encoded, err := json.Marshal(objects)
	service.Rendering.Objects = string(encoded)
	return err
}

// values are a chart's, which may be of any shape.
type values = map[string]any

// takeSecrets moves out of a tree what may be a credential. A list goes whole, since helm merges none.
func takeSecrets(tree values, credentials []string, named bool) values {
	taken := values{}
	for key, value := range tree {
		if inner, ok := value.(values); ok && len(inner) > 0 {
			if below := takeSecrets(inner, credentials, named || secret.Named(key)); len(below) > 0 {
				taken[key] = below
			}
			if len(inner) == 0 {
				delete(tree, key)
			}
		} else if holdsSecret(value, credentials, named || secret.Named(key)) {
			taken[key] = value
			delete(tree, key)
		}
	}
	return taken
}

// holdsSecret takes whether the value is beneath a key that credentials have.
func holdsSecret(value any, credentials []string, named bool) bool {
	switch value := value.(type) {
	case json.Number:
		return named || slices.Contains(credentials, value.String())
	case string:
		return value != "" && named || secret.Values(credentials).Hide(value) != value || strings.Contains(value, "PRIVATE KEY")
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return holdsSecret(item, credentials, named) })
	case values:
		name, _ := value["name"].(string) // as in a list of variables
		for key, inner := range value {
			if holdsSecret(inner, credentials, named || secret.Named(key) || key == "value" && secret.Named(name)) {
				return true
			}
		}
	}
	return false
}
