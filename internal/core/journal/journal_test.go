package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"tutti/internal/stack"
)

func TestAFollowerIsSentEachChangeOnceAndTheEndAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, began := New(t.Context(), stack.Operation{ID: "1", Outcome: stack.OutcomeRunning}), time.Now()
		db, web := j.Add(stack.Task{Name: "db"}), j.Add(stack.Task{Name: "web"})
		var reports []string
		go j.Follow(t.Context(), time.Second, func(report stack.Operation) error { //nolint:errcheck // send never fails
			line := fmt.Sprint(time.Since(began), " ", report.Outcome, " ", len(report.Notices))
			for _, task := range report.Tasks {
				line += fmt.Sprint(" ", task.Name, ":", task.Outcome)
			}
			reports = append(reports, line)
			return nil
		})
		synctest.Wait()
		db.Progress("starting")
		j.Warn("again")
		j.Warn("again")
		_ = db.Settle(errors.New("it exited"), "")
		time.Sleep(1500 * time.Millisecond)
		j.End(func(final *stack.Operation, _ []stack.Task) { final.Outcome = stack.OutcomeFailed })
		synctest.Wait()
		want := []string{"0s running 0 db:pending web:pending", "1s running 1 db:failed", "1.5s failed 0 web:skipped"}
		if !slices.Equal(reports, want) || web.State().Outcome != stack.OutcomeSkipped {
			t.Errorf("got %q, want %q", reports, want)
		}
	})
}

func TestAnOperationIsCancelledWithItsLastRequest(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	j := New(ctx, stack.Operation{ID: "first", Outcome: stack.OutcomeRunning})
	if !j.Join("second") || j.Withdraw("first", cancel) || ctx.Err() != nil {
		t.Fatal("it was cancelled while another request wanted it")
	}
	if !j.Withdraw("second", cancel) || j.Join("third") || !j.Serves("first") || j.Serves("third") {
		t.Error("it goes on, or has lost track of its requests")
	}
}
