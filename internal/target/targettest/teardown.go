package targettest

import (
	"context"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"tutti/internal/target"
)

func onlyListedDataGoes(t *testing.T, h *harness) {
	h.volume = true
	ids := h.up(idle, 1)
	volumes := len(h.service.Volumes) // a host process has none
	listed, left := h.preview(dropAll)
	if len(listed) != volumes || left.HasData() {
		t.Fatalf("down -v would delete %v, and leave %+v", listed, left)
	}
	if deletes, left := h.preview(nil); len(deletes) > 0 || len(left.Volumes) != volumes {
		t.Fatalf("down would delete %v, and leave %+v", deletes, left)
	}

	// Unknown is not absent: a look that is cut off loses no instance, and does not report the data as gone.
	cut, cancel := context.WithCancel(h.ctx)
	cancel()
	refreshErr := h.Refresh(cut)
	planned, err := target.PlanTeardown(cut, h.Target, nil, h.teardown(nil))
	if !slices.Equal(h.ids(), ids) || err == nil && len(planned.Left.Volumes) != volumes {
		t.Fatalf("after the error %v it has the instances %v, and the data %+v", refreshErr, h.ids(), planned.Left)
	}
	h.must(h.Refresh(h.ctx))

	for _, drop := range []target.Drop{nil, func(target.Data) bool { return false }} {
		if left := h.down(drop); len(left.Volumes) != volumes {
			t.Fatalf("with no data selected it has left %+v", left)
		}
	}
	if left := h.down(func(data target.Data) bool { return slices.Contains(listed, data.Deletion) }); left.HasData() {
		t.Fatalf("with %v selected it has left %+v", listed, left)
	}
	h.must(h.Refresh(h.ctx))
	if planned, err := target.PlanTeardown(h.ctx, h.Target, nil, h.teardown(nil)); err != nil || len(planned.Steps) > 0 || planned.Left.HasData() {
		t.Fatalf("it still has %+v, with the error %v", planned, err)
	}
}

// nothingStays knows the target's goroutines by a label, which each inherits. A connection has goroutines too.
func nothingStays(t *testing.T, h *harness) {
	h.endpoint = true
	h.Close()
	pprof.Do(h.ctx, pprof.Labels("stack", h.project.Name), func(context.Context) {
		h.open()
		h.up(idle, 1)
		h.awaitLine("up")
		h.down(dropAll)
		h.Close()
	})
	h.service = nil
	if notes, err := h.options.Notes.Load(""); err != nil || len(notes) > 0 {
		t.Errorf("it has left the notes %s, with the error %v", notes, err)
	}
	// An idle connection would time out after this.
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		var profile strings.Builder
		h.must(pprof.Lookup("goroutine").WriteTo(&profile, 1))
		left := slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(trace string) bool { return !strings.Contains(trace, h.project.Name) })
		if len(left) == 0 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("these goroutines stay:\n%s", strings.Join(left, "\n\n"))
		}
	}
}
