package local_test

import (
	"context"
	"errors"
	"net/http/httptrace"
	"os"
	"testing"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
	"tutti/internal/target/local/process"
)

type viewSink struct{ *target.View }

func (viewSink) Unreachable(stack.Kind, error) {}

// cancelledOnceSent ends as a superseded operation's context may: when the supervisor already has the request.
func cancelledOnceSent(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { cancel() }})
}

func TestAChangeThatTheSupervisorHasBeenSentIsSeenThrough(t *testing.T) {
	view, caller := target.NewView(func(_, _ *stack.Instance) {}), target.Caller{Env: os.Environ()}
	d := process.New(t.TempDir(), viewSink{view}, nil, nil)
	defer d.Close()
	service := &stack.Service{Name: "api", Tutti: stack.Extension{Process: &stack.HostCommand{Command: []string{"sleep", "600"}, WorkingDir: "/"}}}
	id, err := d.Create(cancelledOnceSent(t), driver.Creation{Service: service, Index: 1, Caller: caller})
	check := func(what string, err error, want stack.Phase) stack.Instance {
		t.Helper()
		instance, _ := view.Get(id)
		if err != nil || instance.Phase != want {
			t.Errorf("after the %s it is %q, want %q: %v", what, instance.Phase, want, err)
		}
		return instance
	}
	created := check("creation", err, stack.PhaseCreated)
	check("start", d.Start(cancelledOnceSent(t), created, service, caller), stack.PhaseRunning)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := d.Remove(ended, id, false); !errors.Is(err, context.Canceled) {
		t.Errorf("a removal that was cancelled beforehand gives %v", err)
	}
	check("kill", d.Signal(cancelledOnceSent(t), id, "SIGKILL"), stack.PhaseExited)
	check("removal", d.Remove(cancelledOnceSent(t), id, false), "")
}
