package process

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/host/supervisor"
	"tutti/internal/stack"
)

type reports chan stack.Instance

func (r reports) Put(instance stack.Instance) { r <- instance }
func (reports) Drop(string)                   {}
func (reports) Unreachable(stack.Kind, error) {}

func TestSilenceOfTheSupervisorIsNotReadiness(t *testing.T) {
	child := exec.Command("true")
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	ended, _ := proc.Find(child.Process.Pid)
	if err := child.Wait(); err != nil {
		t.Fatal(err)
	}
	self, _ := proc.Find(os.Getpid())
	for want, process := range map[stack.State]proc.Identity{stack.Running: self.Identity, stack.Starting: ended.Identity} {
		seen, started := make(reports, 2), time.Now()
		d := New(t.TempDir(), seen, nil, nil)
		d.mu.Lock()
		d.put(supervisor.Record{Phase: stack.PhaseRunning, Process: process, StartedAt: started})
		d.mu.Unlock()
		last := <-seen
		if last.Unconfirmed && (want == stack.Running || time.Since(started) < stack.SettleTime) {
			last = <-seen
		}
		if got := last.Judge(started.Add(time.Hour)).State; got != want {
			t.Errorf("process %d is %s, want %s", process.PID, got, want)
		}
	}
}
