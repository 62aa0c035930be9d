package core

import (
	"errors"
	"testing"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target/fake"
)

func (s *simulation) stateOf(service string) stack.State {
	status, _ := s.daemon.Status(s.daemon.alive, s.ref, Selection{}, false)
	return status.StateOf(service)
}

func TestPauseWaitsForAnUpAndOutlastsARewiring(t *testing.T) {
	simCase(t, simSetup{}, func(s *simulation) {
		s.setFile(simFile{{name: "web", program: simSlow, replicas: 2, checked: true, heals: true}})
		up := s.send(s.ref, s.request(Up))
		time.Sleep(time.Second)
		s.expectSuccess(s.send(s.ref, s.request(Pause)), up)

		again := s.send(s.ref, s.request(Pause))
		<-again.done
		_, refused := errors.AsType[NoInstanceError](again.err)
		s.expect(refused, "a second pause gives %v", again.err)

		rewire := s.request(Rewire, "web")
		rewire.Cause = "what it consumes has changed"
		c, release := s.daemon.acquire(s.ref)
		rewire.Connection = c.header().Connection
		op, _, err := c.begin(rewire, true) // as the reconciler does, since no command may ask for one
		release()
		s.expect(op != nil, "the rewiring has not begun: %v", err)
		time.Sleep(time.Hour)
		s.expect(s.stateOf("web") == stack.Paused, "it has not stayed paused")

		for _, replicas := range []int{3, 2} {
			scale := s.request(Scale)
			scale.Replicas = map[string]int{"web": replicas}
			s.expectSuccess(s.send(s.ref, scale))
		}
		s.expect(s.stateOf("web") == stack.Paused, "`scale` has ended the pause")

		one := s.request(Unpause, "web")
		one.Index = 2
		s.play(simTurn{Request: one})
		s.expect(s.stateOf("web") == stack.Degraded, "with one replica paused it is not degraded")

		resume := s.request(Up)
		s.play(simTurn{Request: resume})
		s.expect(s.stateOf("web") == stack.IsReady && !s.called(resume.ID, fake.Create, "web"), "`up` has not simply let it go on")
	})
}

// exits runs `wait`.
func (s *simulation) exits(services ...string) (codes []int, err error) {
	err = s.daemon.Wait(s.daemon.alive, s.ref, services, func(exit Exit) error {
		codes = append(codes, exit.Code)
		return nil
	})
	return codes, err
}

func TestWaitTellsTheEndOfTheRunThatIsMeant(t *testing.T) {
	simCase(t, simSetup{}, func(s *simulation) {
		s.setFile(simFile{
			{name: "db", program: simSlow, replicas: 1, checked: true, restarts: true},
			{name: "job", program: simCompletes, replicas: 1, job: stack.JobAlways, needs: []string{"db"}},
		})
		create := s.request(Up)
		create.Plan.NoStart = true
		s.play(simTurn{Request: create})
		_, err := s.exits("job")
		s.expect(err != nil, "it has waited for what nothing is going to start")

		up := s.send(s.ref, s.request(Up))
		time.Sleep(time.Second)
		for _, when := range []string{"before its start", "after its end"} {
			codes, err := s.exits("job")
			s.expect(err == nil && len(codes) == 1 && codes[0] == 0, "%s, the job gives %v, %v", when, codes, err)
		}
		s.expectSuccess(up)

		time.AfterFunc(time.Minute, func() { s.meddle(0, false) })
		codes, err := s.exits("db", "job")
		s.expect(err == nil && len(codes) == 2 && codes[1] == 1, "with a crash that is followed by a restart, it gives %v, %v", codes, err)

		time.Sleep(time.Minute)
		time.AfterFunc(time.Minute, func() { s.meddle(0, true) })
		codes, err = s.exits("db")
		s.expect(err != nil && len(codes) == 0, "an instance that has vanished gives %v, %v", codes, err)
	})
}
