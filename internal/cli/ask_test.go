package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"tutti/internal/core"
	"tutti/internal/source/intent"
)

// movingDaemon is at another revision each time that it plans.
type movingDaemon struct {
	intent.Daemon
	revision, step int
}

func (d *movingDaemon) Plan(context.Context, core.Ref, core.Request, bool) (core.PlanResult, error) {
	d.revision += d.step
	return core.PlanResult{Revision: d.revision}, nil
}

func TestAYesBindsTheRequestToThePlanThatWasShown(t *testing.T) {
	defer func(stdin *os.File) { os.Stdin = stdin }(os.Stdin)
	for _, c := range []struct {
		answer         string
		step           int
		bound, changed bool
	}{{"y\n", 0, true, false}, {"Yes", 0, true, false}, {"y\n", 1, false, true}, {"n\n", 0, false, false}, {"", 0, false, false}} {
		caller := &intent.Caller{Daemon: &movingDaemon{step: c.step}}
		wanted, err := caller.Change(t.Context(), intent.Place{}, core.Request{Kind: core.Remove})
		if err != nil {
			t.Fatal(err)
		}
		_, planErr := wanted.Plan(t.Context(), false)
		path := filepath.Join(t.TempDir(), "answer")
		writeErr := os.WriteFile(path, []byte(c.answer), 0o600)
		if os.Stdin, err = os.Open(path); errors.Join(planErr, writeErr, err) != nil {
			t.Fatal(planErr, writeErr, err)
		}
		err = new(app).confirm(t.Context(), wanted, "Go on?", "-f")
		os.Stdin.Close()
		if (err == nil) != c.bound || errors.Is(err, intent.ErrPlanChanged) != c.changed || c.bound && wanted.Request.Confirmed == nil {
			t.Errorf("%+v: got %v, and %+v", c, err, wanted.Request.Confirmed)
		}
	}
}
