package stack

import "time"

// ProviderKind says where a resource's type was found.
type ProviderKind string

// The kinds of provider, in the order in which a type is looked up.
const (
	Declared ProviderKind = "declared" // under x-tutti.providers
	BuiltIn  ProviderKind = "built-in"
	Chart    ProviderKind = "chart"  // the built-in type helm, which is no server
	Cloud    ProviderKind = "cloud"  // the built-in type bucket, where a cloud keeps it
	Plugin   ProviderKind = "plugin" // a program that speaks Compose's protocol
)

// Provider says how a resource comes to be.
type Provider struct {
	Type string       `json:"type"`
	Kind ProviderKind `json:"kind"`
	// Options is a JSON object. Compose's own copy has lost the types of its values.
	Options string `json:"options"`

	// Image is a built-in server's, or the one that a declared provider runs in.
	Image  string `json:"image"`
	Shared bool   `json:"shared"`
	// Unshared is set on a Redis whose file says `shared`. It gets a server of its own all the same.
	Unshared bool `json:"unshared"`

	Command []string      `json:"command"`
	Timeout time.Duration `json:"timeout"`
	// Result is the JSON Schema of a declared provider's result, if it has one.
	Result string `json:"result"`
	// Content is a digest of a local chart's files.
	Content string `json:"content"`
	// Bucket is set for the built-in type of that name.
	Bucket *Bucket `json:"bucket,omitempty"`
}

// Reports is true of a provider whose outputs only a run tells, and that a cluster can have.
func (p *Provider) Reports() bool { return p != nil && (p.Kind == Declared || p.Kind == Cloud) }

// Outputs says how a service on a cluster gets what declared providers report. Its objects hold none of that.
type Outputs struct {
	// Secret is the name of the one that holds the service's supplied values.
	Secret string `json:"secret"`
	// References holds the keys that it needs besides those that its dependencies bring.
	References map[string]Template `json:"references"`
}

// IsChart reports whether the service is a release of a Helm chart.
func (s *Service) IsChart() bool { return s != nil && Value(s.Provider).Kind == Chart }

// IsProvided reports whether the service is a resource that has no instances, as a chart has.
func (s *Service) IsProvided() bool { return s.Kind() == Resource && !s.IsChart() }

// OwnServer reports whether the resource is a container of its stack, like any other service.
func (p *Provider) OwnServer() bool { return p != nil && p.Kind == BuiltIn && !p.Shared }

// NeedsEngine reports whether a container runs for the service.
func (s *Service) NeedsEngine() bool {
	return s.Kind() == Container || s.Kind() == Resource && s.Provider.Image != ""
}

// providerEssence is a resource's definition, without the values that are supplied to it.
func (s *Service) providerEssence() Service {
	e := Service{Name: s.Name, Provider: new(*s.Provider)}
	e.Provider.Timeout = 0
	e.Compose.Environment, e.Tutti.Environment = s.Compose.Environment, s.Tutti.Environment
	return e
}

// KeepsVolume reports whether an anonymous volume outlasts the service's instance. A built-in resource's does, since
// its data is there if the service was a plain container before.
func (s *Service) KeepsVolume(mount Mount) bool {
	return s != nil && s.Provider.OwnServer() && s.Inherits(mount)
}
