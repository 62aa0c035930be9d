package core

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target/fake"
)

// simChain has services with no check, each of which waits for the start of the one before.
func simChain(length int, program string) (file simFile) {
	for i := range length {
		file = append(file, simService{name: fmt.Sprint("s", i), program: program, replicas: 1})
		if i > 0 {
			file[i].needs = []string{file[i-1].name}
		}
	}
	return file
}

// The simulation's clock is its own, so these durations do not depend on the machine.
func TestAChainPaysForReadinessAndForStoppingOnce(t *testing.T) {
	simCase(t, simSetup{}, func(s *simulation) {
		s.setFile(simChain(15, simSlow))
		for _, kind := range []Kind{Up, Restart, Stop, Start} {
			began, call := time.Now(), s.send(s.ref, s.request(kind))
			s.expectSuccess(call)
			if kind == Stop {
				continue
			}
			// Fifteen waits of 500 ms, or stops of 900 ms, would take longer.
			s.expect(time.Since(began) < 10*stack.SettleTime, "%s took %s", kind, time.Since(began))
			var started []string
			unlock := s.lock()
			for _, effect := range s.operations[call.id].effects {
				if effect.Verb == fake.Start {
					started = append(started, effect.Spec.Name)
				}
			}
			unlock()
			s.expect(slices.Equal(started, s.file.names()), "%s has started %v", kind, started)
		}
	})
}

func TestAFailedRestartLeavesNothingStopped(t *testing.T) {
	simCase(t, simSetup{}, func(s *simulation) {
		s.setFile(append(simChain(3, simSlow), simService{name: "fails", program: simFails, replicas: 1}))
		s.play(simTurn{Request: s.request(Up)})
		restart := s.send(s.ref, s.request(Restart))
		<-restart.done
		s.expect(restart.outcome == stack.OutcomeFailed, "the restart has the outcome %q", restart.outcome)
		for _, name := range []string{"s0", "s1", "s2"} {
			s.expect(s.called(restart.id, fake.Start, name), "%s has not been started again", name)
		}
	})
}
