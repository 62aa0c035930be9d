package target

import (
	"context"
	"io"
	"os"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// Sessions is the part of a target that a command uses by itself, without the daemon, because it belongs to
// the user's terminal or files and ends with the command.
type Sessions interface {
	Execer
	// Run runs a one-off instance of a service and returns its exit code.
	Run(ctx context.Context, oneOff OneOff, streams Streams) (int, error)
	// Copy moves files between this machine and an instance.
	Copy(ctx context.Context, instance stack.Instance, transfer Transfer) error
	Close()
}

// Execer runs a command beside an instance and returns its exit code.
type Execer interface {
	Exec(ctx context.Context, instance stack.Instance, command Command, streams Streams) (int, error)
}

// Command is something to run beside an instance.
type Command struct {
	Args       []string
	Env        proc.Env
	User       string
	WorkingDir string
	Privileged bool
	// Detach returns as soon as it has started.
	Detach bool
}

// Streams connect a command to its user. A nil stream is left closed.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
	// Terminal, if set, gives the command one. All output then goes to Out.
	Terminal *Terminal
	// Signals are passed on to the command where the runtime can do so.
	Signals <-chan os.Signal
}

// Terminal is a window's size, now and whenever it changes.
type Terminal struct {
	Size    Size
	Resized <-chan Size
}

// Size is measured in characters.
type Size struct{ Rows, Columns int }

// OneOff is a single run of a service, whose spec already holds the command line's overrides.
type OneOff struct {
	Project stack.Project
	Service *stack.Service
	Name    string
	// Stack is set on a cluster. It has Service, and all that the translation of that needs.
	Stack *stack.Stack
	// Peers are the stack's instances, by service.
	Peers map[string][]stack.Instance
	Env   proc.Env
	// Aliases lets it answer to the service's names.
	Aliases        bool
	Remove, Detach bool
	// Tethered runs a host process whose stack is on another machine. It is on no record, and ends when its caller does.
	Tethered bool
	// Kept leaves the record of a host process for the caller to remove.
	Kept bool
	// Recorded, if set, is called once a host process is on record, which no event tells a daemon that is not watching.
	Recorded func()
}

// Transfer is one copy.
type Transfer struct {
	// Local is a path on this machine, or "-" for a tar archive on In or Out.
	Local, Remote string
	ToInstance    bool
	FollowLink    bool
	KeepOwner     bool
	In            io.Reader
	Out           io.Writer
}
