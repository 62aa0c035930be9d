package resource

import (
	"encoding/json"
	"strings"

	"tutti/internal/stack"
)

// Helm is the built-in type that installs a chart.
const Helm = "helm"

// ChartSchema is the JSON Schema of its options.
const ChartSchema = `{"additionalProperties": false, "required": ["chart"], "properties": {
	"chart": {"type": "string", "minLength": 1}, "repo": {"type": "string"}, "version": {"type": "string"},
	"values": {"type": ["object", "string", "array"], "items": {"type": "string"}}}}`

// ChartOptions are the options of a chart that has been read for a cluster.
type ChartOptions struct {
	Chart   string `json:"chart"`
	Repo    string `json:"repo,omitempty"`
	Version string `json:"version,omitempty"`
	// Values is one object, into which the file's have been merged.
	Values json.RawMessage `json:"values"`
}

// ChartOf returns the options of a provider of the kind stack.Chart.
func ChartOf(provider *stack.Provider) (options ChartOptions, err error) {
	err = json.Unmarshal([]byte(provider.Options), &options)
	return options, err
}

// Local reports whether the chart is a path from the project's folder.
func (o ChartOptions) Local() bool { return o.Repo == "" && strings.HasPrefix(o.Chart, ".") }

// ChartResult gives the outputs of a chart, whose release has the name of its service.
func ChartResult(service, namespace string) Result {
	return Result{Outputs: map[string]string{"release": service, "namespace": namespace}}
}
