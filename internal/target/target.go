// Package target is the contract between the core and the places where stacks run. A target works on whole
// services and holds no policy about their order. Any method may be cut off at any point: a plan made from
// what is then observed finishes the work.
package target

import (
	"context"
	"encoding/json"
	"net"
	"time"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/stack"
)

// Target runs one stack, and keeps the View that it was opened with current. What only some targets can do is in
// optional.go, and how they differ otherwise in Capabilities.
type Target interface {
	// Refresh lists the instances afresh. Where it fails, the view says unknown, not absent.
	Refresh(ctx context.Context) error
	// Review names the fields that the target will not honour. It changes nothing.
	Review(wanted *stack.Stack) []stack.Notice
	// Observe gathers what a plan needs beyond the instances.
	Observe(ctx context.Context, wanted *stack.Stack) (plan.Observation, error)
	// ResolveImage returns the id of the service's image, pulling or building it as its policy says.
	ResolveImage(ctx context.Context, project stack.Project, service *stack.Service, options ImageOptions) (string, error)
	// Provision carries out a step for something that is no instance, such as a volume. The steps of a teardown
	// come with no wanted stack, and it returns a plan.Hold for an item that turns out to be in use.
	Provision(ctx context.Context, wanted *stack.Stack, step plan.ResourceStep, reporter Reporter) error
	// Apply carries out a step. It returns the ids of the service's instances once the last has been started.
	Apply(ctx context.Context, change Change) ([]string, error)
	// End stops, signals, pauses or removes instances, and returns when the view shows that.
	End(ctx context.Context, removal Removal) error
	// Inventory reports what the stack has besides instances, for plan.Teardown. What it cannot list is not absent.
	Inventory(ctx context.Context, query InventoryQuery) (plan.Inventory, error)
	// Addresses returns where a service's endpoints are reached from this machine.
	Addresses(service string) map[string]stack.Address
	// Logs emits an instance's output. If it follows, it returns when the present run has ended.
	Logs(ctx context.Context, instance stack.Instance, lines stack.LogRange, emit func(stack.LogLine) error) error
	// Exec runs a command beside an instance and returns its exit code.
	Exec(ctx context.Context, instance stack.Instance, command Command, streams Streams) (int, error)
	// Close ends all the goroutines and connections of the target. Workloads go on.
	Close()
}

// Type is one kind of target.
type Type struct {
	Name stack.TargetType
	Open func(Options) (Target, error)
	// Capabilities needs no open target, and calls nothing.
	Capabilities func(Location) Capabilities
	// Discover lists the projects that run there, whoever started them.
	Discover func(context.Context, Connection) ([]Found, error)
	// WatchProjects calls changed with "" once it listens, and then with each project that changes, until it fails.
	WatchProjects func(ctx context.Context, connection Connection, changed func(project string)) error
}

// Found is a project that was discovered.
type Found struct {
	Name   string
	Origin stack.Origin
	// Phases counts its instances.
	Phases map[stack.Phase]int
}

// Connection says how to reach a Docker engine. A command resolves it from its flags, variables and context.
type Connection struct {
	Host       string `json:"host"`
	CAFile     string `json:"ca_file,omitempty"`
	CertFile   string `json:"cert_file,omitempty"`
	KeyFile    string `json:"key_file,omitempty"`
	TLS        bool   `json:"tls,omitempty"`
	SkipVerify bool   `json:"skip_verify,omitempty"`
	APIVersion string `json:"api_version,omitempty"`
	// ConfigDir holds the user's config.json, with credentials and proxies.
	ConfigDir string `json:"config_dir,omitempty"`
	// Context is the Docker context that all this came from, if any.
	Context string `json:"context,omitempty"`
	// Usual is set where the user has named no engine. It lists the hosts among which this one was picked.
	Usual []string `json:"usual,omitempty"`
	// Triton is set where the engine is a data centre's Docker endpoint. Host may then be empty.
	Triton *DataCentre `json:"triton,omitempty"`
	// Tunnel is set where the fields above are a server's, and this process is not on that server.
	Tunnel *Tunnel `json:"-"`
}

// Tunnel leads to the engine of a server.
type Tunnel struct {
	// Host names the engine in messages.
	Host string
	// ConfigDir holds the config.json of this machine's user.
	ConfigDir string
	Dial      func(context.Context) (net.Conn, error)
}

// Options are what a target is opened with.
type Options struct {
	Stack string
	// Dir is the stack's own folder in the state folder.
	Dir string
	// Home is that state folder, and ID the stack's id there.
	Home       home.Dir
	ID         string
	Connection *Connection
	// Cluster is set for a stack on one.
	Cluster *Cluster
	View    *View
	Notes   Notes
	// Env is the environment of the command that woke the stack, for host processes that lost theirs.
	Env proc.Env
}

// Notes is a target's durable memory for one stack.
type Notes interface {
	// Load returns the values whose keys start with prefix, by the rest of their keys.
	Load(prefix string) (map[string]json.RawMessage, error)
	// LoadEveryones returns such values of all stacks.
	LoadEveryones(prefix string) ([]json.RawMessage, error)
	Save(key string, value any) error
	Delete(key string) error
}

// Caller is the environment of the command that asked for something. It stays in memory.
type Caller struct {
	Env proc.Env
	// Fresh makes Env replace what an instance inherited before. Only `up` does that.
	Fresh bool
	// Absent is set where no command has asked. A new instance then inherits what its relatives did.
	Absent bool
}

// Progress takes one line about what is being done.
type Progress func(line string)

// Reporter takes what a target has to say while it works on a service.
type Reporter struct {
	// Progress is shown while it is current; Warn is shown for good.
	Progress, Warn Progress
	// Hook takes the output of hooks. It may be nil.
	Hook Progress
}

// Change is a step with what is needed to carry it out.
type Change struct {
	Project stack.Project
	Service *stack.Service
	Step    plan.Step
	Caller  Caller
	// Grace overrides the service's stop_grace_period.
	Grace *time.Duration
	// Await blocks until an instance is up, its endpoints are open, and it has stayed so for the given time, or says why not.
	// A target that replaces instances in turns calls it between them.
	Await func(ctx context.Context, id string, stayFor time.Duration) error
	// Timeout is how long a cluster may refuse an object for a cause that can fix itself.
	Timeout time.Duration
	Reporter
}

// Removal names instances of one service to stop, signal or remove.
type Removal struct {
	// Action is plan.Stop, plan.Kill, plan.Remove, plan.Pause or plan.Unpause. Kill sends Signal.
	Action    plan.Action
	Signal    string
	Service   *stack.Service
	Instances []stack.Instance
	// Whole is set for an Orchestrator where the service itself is meant, and not only these instances.
	Whole bool
	Grace *time.Duration
	// Drop selects among the instances' anonymous volumes.
	Drop Drop
	Reporter
}

// PlaceOptions bend Place.
type PlaceOptions struct {
	// Move gives a service another port where its own is taken.
	Move bool
	// Lenient overlooks taken ports, for a command that starts nothing.
	Lenient bool
	// Ahead settles only the ports, and no names, as for a service that is not about to start.
	Ahead bool
	// DryRun remembers nothing.
	DryRun bool
	// Foreseen, if set, is told the addresses that do not depend on chance.
	Foreseen func(service, endpoint string, address stack.Address)
}
