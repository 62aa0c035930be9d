package core

import (
	"slices"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func TestWhatARebootHasEnded(t *testing.T) {
	shutdown := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	records, replicas := map[string]stack.Record{}, map[string][]stack.Instance{}
	add := func(name string, code int, began, ended time.Duration, change func(*stack.Record)) {
		record := stack.Record{Spec: &stack.Service{Name: name}}
		if change != nil {
			change(&record)
		}
		records[name] = record
		replicas[name] = []stack.Instance{{Phase: stack.PhaseExited, ExitCode: code, StartedAt: shutdown.Add(-began), FinishedAt: shutdown.Add(-ended)}}
	}
	add("server", 0, time.Hour, 0, func(r *stack.Record) { r.Spec.Compose.Ports = []types.ServicePortConfig{{Target: 80}} })
	add("killed worker", 137, time.Hour, time.Second, nil)
	add("polite worker", 0, time.Hour, 10*time.Second, nil)
	add("long import", 0, time.Hour, 30*time.Minute, nil)
	add("one-shot just before", 0, 3*time.Second, 2*time.Second, nil)
	add("stopped", 143, time.Hour, 0, func(r *stack.Record) { r.Idle = true })
	add("job", 255, time.Hour, 0, func(r *stack.Record) { r.Spec.Tutti.Job = stack.JobOnce })
	add("never again", 143, time.Hour, 0, func(r *stack.Record) { r.Spec.Compose.Restart = "no" })
	add("back already", 143, time.Hour, 0, nil)
	replicas["back already"][0].Phase = stack.PhaseRunning
	if got, want := endedByReboot(records, replicas), []string{"killed worker", "polite worker", "server"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
