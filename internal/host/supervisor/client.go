package supervisor

import (
	"context"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
)

// Client drives the supervisor of the stack whose state is in a folder, starting it when need be.
// Every call may be repeated.
type Client struct{ *background.Client }

// NewClient returns a client for the supervisor in dir.
func NewClient(dir string) Client { return Client{background.NewClient(process(dir))} }

// HasInstances reports, without starting a supervisor, whether one would have anything to tell.
func (c Client) HasInstances() bool {
	entries, _ := os.ReadDir(recordsDir(c.Dir))
	return len(entries) > 0
}

// Unfinished names the instances that are on record as running, without asking or starting a supervisor.
func (c Client) Unfinished() (names []string) {
	records, _, _ := readRecords(c.Dir) // a stack need not have any
	for _, r := range records {
		if r.unfinished() {
			names = append(names, r.Name)
		}
	}
	return names
}

func call[Out any](ctx context.Context, c Client, method, path string, in any) (out Out, err error) {
	err = c.Retry(ctx, func() error { return c.Call(ctx, method, "/v1/instances"+path, in, &out) })
	return out, err
}

// List returns every instance.
func (c Client) List(ctx context.Context) ([]Record, error) {
	return call[[]Record](ctx, c, http.MethodGet, "", nil)
}

// Watch reports every instance, and then the ones that change, until the supervisor is lost or ctx ends.
func (c Client) Watch(ctx context.Context, each func([]Record)) error {
	if err := c.Start(ctx); err != nil {
		return err
	}
	return background.Stream(ctx, c.Client, "/v1/watch", func(records []Record) error {
		each(records)
		return nil
	})
}

// Create stores an instance without running it.
func (c Client) Create(ctx context.Context, spec Spec, inheritance Inheritance) (Record, error) {
	return call[Record](ctx, c, http.MethodPut, "/"+spec.ID, createRequest{spec, inheritance})
}

// Run starts an instance unless it runs. A program that cannot be run is reported in the record.
func (c Client) Run(ctx context.Context, id string, inheritance Inheritance) (Record, error) {
	return call[Record](ctx, c, http.MethodPost, "/"+id+"/start", inheritance)
}

// Stop returns when the instance and all that it started have ended.
func (c Client) Stop(ctx context.Context, id string, grace *time.Duration) (Record, error) {
	return call[Record](ctx, c, http.MethodPost, "/"+id+"/stop", stopRequest{grace})
}

// Signal sends a signal to the instance's process group. After SIGKILL or its stop signal it is not restarted.
func (c Client) Signal(ctx context.Context, id string, signal syscall.Signal) (Record, error) {
	return call[Record](ctx, c, http.MethodPost, "/"+id+"/signal", signalRequest{signal})
}

// Remove kills the instance if need be, and deletes its record and log.
func (c Client) Remove(ctx context.Context, id string) error {
	_, err := call[background.None](ctx, c, http.MethodDelete, "/"+id, nil)
	return err
}

// Env returns the whole environment that the instance runs with.
func (c Client) Env(ctx context.Context, id string) (proc.Env, error) {
	return call[proc.Env](ctx, c, http.MethodGet, "/"+id+"/env", nil)
}

// AwaitOutput returns when the count of writes differs from seen, or the instance does not run.
func (c Client) AwaitOutput(ctx context.Context, id string, seen uint64) (Output, error) {
	return call[Output](ctx, c, http.MethodGet, "/"+id+"/output?seen="+strconv.FormatUint(seen, 10), nil)
}

// Input returns when the running instance has room for data. Unlike the other calls, it must not be repeated.
func (c Client) Input(ctx context.Context, id string, data []byte) error {
	return c.Call(ctx, http.MethodPost, "/v1/instances/"+id+"/input", inputRequest{data}, nil)
}

// Resize sets the size of the instance's terminal.
func (c Client) Resize(ctx context.Context, id string, size Size) error {
	return c.Call(ctx, http.MethodPut, "/v1/instances/"+id+"/size", size, nil)
}

// Outdated reports whether a supervisor runs that cannot do what this binary asks. terminals says whether that includes
// a spec's TTY or OpenStdin.
func (c Client) Outdated(ctx context.Context, terminals bool) (bool, error) {
	if outdated, err := c.Client.Outdated(ctx); !outdated || terminals {
		return outdated, err
	}
	earlier := background.NewClient(c.Process)
	earlier.Version = beforeTerminals
	defer earlier.Close()
	return earlier.Outdated(ctx)
}
