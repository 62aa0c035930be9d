package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"tutti/internal/plan"
	"tutti/internal/stack"
)

// simRecovery is what comes first after a kill.
type simRecovery int

const (
	simAsksAgain simRecovery = iota // the command that was following hands its request to the next daemon
	simReads                        // `ps`
	simWaits                        // nothing: the daemon wakes by itself
	simSignals                      // `kill -s HUP`
	simRuns                         // the preparation for `run`
	simMovesOn                      // another command, which may take the interrupted one's place
	simRecoveries
)

// simTurn is a command with all that happens around it. The zero value disturbs nothing.
type simTurn struct {
	Request
	// confirm agrees to the dry run, after doing meanwhile.
	confirm   bool
	meanwhile func()
	// killAfter is the number of steps that the daemon survives, if not 0. It is away for the time in gap.
	// killAgainAfter does the same to the next one.
	killAfter, killAgainAfter int
	gap                       time.Duration
	recovery                  simRecovery
	// next overlaps the command after a delay, or with simMovesOn follows the kill. cancel comes after that delay too.
	next   *Request
	cancel bool
	delay  time.Duration
	// outage is how long the target is unreachable, from the same moment.
	outage time.Duration
}

func (s *simulation) request(kind Kind, services ...string) Request {
	s.requests++
	request := Request{ID: fmt.Sprint("op", s.requests), Kind: kind, Services: services}
	if kind == Up {
		request.Stack, request.Services = s.file.load(s.cluster, false, services...), nil
	}
	return request
}

func (s *simulation) signal(services ...string) Request {
	request := s.request(Kill, services...)
	request.Signal = "SIGHUP"
	return request
}

func (s *simulation) prepare(service string) Request {
	request := s.request(Up, service)
	request.Plan.Prepare = service
	return request
}

func (s *simulation) setFile(file simFile) {
	defer s.lock()()
	s.file = file
	s.note("the file is %v", file)
}

// play takes a turn, and returns when all is quiet again. It reports whether the daemon was killed.
func (s *simulation) play(turn simTurn) (killed bool) {
	preview := s.dryRun(turn.Request)
	if turn.confirm && preview != nil {
		if turn.Confirmed = preview.Confirm(); turn.meanwhile != nil {
			turn.meanwhile()
		}
	}
	unlock := s.lock()
	s.previews[turn.ID] = preview
	unlock()
	s.arm(turn.killAfter)

	var outage <-chan struct{}
	if turn.outage > 0 {
		outage = s.outage(turn.delay, turn.outage)
	}
	calls := []*simCall{s.send(s.ref, turn.Request)}
	if turn.cancel || turn.next != nil && turn.recovery != simMovesOn {
		if time.Sleep(turn.delay); turn.cancel && !s.dead() {
			unlock := s.lock()
			s.note("%s is cancelled", turn.ID)
			unlock()
			s.daemon.Cancel(turn.ID)
		} else if !s.dead() {
			calls = append(calls, s.send(s.ref, *turn.next))
		}
	}
	for _, call := range calls {
		<-call.done
	}
	s.settle()
	for killAfter := turn.killAgainAfter; s.disarm(); killAfter = 0 {
		s.arm(killAfter)
		killed = true
		s.recoverFrom(turn)
	}
	if outage != nil {
		s.checkStatus()
		<-outage
	}
	if outage != nil || killed && s.cluster { // which leaves an interrupted operation to the next command
		s.checkStatus()
	}
	s.settle()
	if !killed && outage == nil && len(calls) == 1 && !turn.cancel {
		s.checkUndisturbed(turn.Request, calls[0])
	}
	return killed
}

// arm has the daemon killed after some steps, or with 0 never.
func (s *simulation) arm(steps int) {
	defer s.lock()()
	s.killAt = s.steps + steps
}

// disarm reports whether that has happened.
func (s *simulation) disarm() (killed bool) {
	s.arm(0)
	return s.dead()
}

func (s *simulation) recoverFrom(turn simTurn) {
	time.Sleep(simSlowestCall + turn.gap)
	unlock := s.lock()
	var interrupted *simOperation
	if s.killedAt = time.Now(); len(s.open) == 1 {
		interrupted = s.open[0]
	}
	unlock()
	s.boot()
	// A stack on a cluster, or one that is not up, is left to the next command.
	stored, _ := s.db.Stacks()
	wakes := !s.cluster && len(stored) > 0 && !stored[0].Down
	// The same request again would take the interrupted one's place.
	earlier := stack.Value(interrupted)
	switch {
	case turn.recovery == simAsksAgain:
		<-s.send(s.ref, turn.Request).done
	case turn.recovery == simMovesOn && turn.next != nil:
		<-s.send(s.ref, *turn.next).done
	case turn.recovery == simSignals && !earlier.onlySignals():
		<-s.send(s.ref, s.signal()).done
	case turn.recovery == simRuns && turn.Kind == Up && earlier.Plan.Prepare == "":
		<-s.send(s.ref, s.prepare(turn.Stack.Names()[0])).done
	case turn.recovery != simWaits || !wakes:
		s.checkStatus()
	}
	switch {
	case turn.outage > 0:
	case turn.recovery == simMovesOn, turn.recovery == simAsksAgain && (interrupted == nil || interrupted.ID != turn.ID):
		s.checkStatus() // the request may have been refused, or done already
	case interrupted != nil:
		s.settle()
		s.checkFinished(interrupted)
	}
}

// meddle has someone else end or remove an instance.
func (s *simulation) meddle(pick int, remove bool) {
	defer s.lock()()
	replicas := s.world.Replicas(s.file[pick%len(s.file)].name)
	if len(replicas) == 0 {
		return
	}
	// With a job's instance would go the only proof that it has completed.
	if i := replicas[pick%len(replicas)]; remove && !i.Spec.IsJob() {
		s.note("someone removes %s", i.ID)
		s.upsetAt = time.Now()
		s.world.Delete(i)
	} else if i.Phase == stack.PhaseRunning && !i.Stopping {
		s.note("someone ends %s", i.ID)
		s.world.Exit(i, 1)
	}
}

// handOver makes the instances another tool's, of which a new daemon knows nothing.
func (s *simulation) handOver() {
	s.daemon.kill()
	unlock := s.lock()
	s.note("another tool has made all this")
	for _, i := range s.world.Instances {
		i.Digest = ""
	}
	s.db, s.simLedger = newMemoryStore(), newSimLedger()
	unlock()
	s.boot()
}

func (d simDice) some(names []string) []string {
	if d.oneIn(2) {
		return nil
	}
	return []string{simPick(d, names...)}
}

func (s *simulation) randomUp(d simDice) Request {
	request, services := s.request(Up), []string(nil)
	if d.oneIn(3) {
		services = d.some(s.file.names())
		request.NoDeps = len(services) > 0 && d.oneIn(3)
		request.Stack = s.file.load(s.cluster, request.NoDeps, services...)
	}
	request.Wait, request.RollbackOnFailure, request.Plan.RemoveOrphans = d.oneIn(5), d.oneIn(5), d.oneIn(3)
	switch options := &request.Plan; d.IntN(14) {
	case 0:
		options.NoStart, request.Wait, request.RollbackOnFailure = true, false, false
	case 1:
		options.NoRecreate = true
	case 2:
		options.Recreate = request.Stack.Names()
	case 3:
		options.Recreate, options.KeepDone, options.RenewVolumes = request.Stack.Names(), request.Stack.Names(), !s.cluster
	case 4:
		request.WaitTimeout = 2 * time.Second
	}
	return request
}

func (s *simulation) randomRequest(d simDice) Request {
	name := simPick(d, s.file.names()...)
	kind := simPick(d, Up, Up, Up, Up, Up, Up, Scale, Rollback, Rollback, Start, Start, Restart, Restart, Stop, Stop, Kill, Kill, Remove, Remove, Down, Down, Down, Pause, Pause, Unpause, Intercept, Release, Rewire)
	if job := s.file.entry(name).job != ""; kind == Up && !d.oneIn(8) || kind == Scale && job || s.cluster && slices.Contains([]Kind{Pause, Unpause, Intercept, Release, Rewire}, kind) {
		return s.randomUp(d)
	} else if kind == Up {
		return s.prepare(name)
	}
	request := s.request(kind, d.some(s.file.names())...)
	if len(request.Services) == 1 && slices.Contains([]Kind{Start, Restart, Stop, Kill, Pause, Unpause, Remove}, kind) && !s.cluster && d.oneIn(4) {
		request.Index = 1 + d.IntN(2)
	}
	switch kind {
	case Scale:
		request.Services, request.Replicas = nil, map[string]int{name: d.IntN(4)}
	case Rollback:
		request.Services, request.Revision = nil, d.IntN(3)
	case Restart:
		request.NoDeps = d.oneIn(4)
	case Kill:
		request.Signal = simPick(d, "SIGKILL", "SIGHUP")
	case Remove, Down:
		request.Volumes, request.StopFirst, request.Plan.RemoveOrphans = d.oneIn(2), kind == Remove && d.oneIn(2), kind == Down && d.oneIn(4)
		if d.oneIn(2) {
			request.File = &simProject
		}
	case Intercept, Release:
		// A wait for a lease that is held would stop the clock. So the command has always died, and is released for it.
		request.Services, request.Token = []string{name}, "simulated"
	case Rewire:
		request.Services, request.Cause = []string{name}, "what it consumes has changed"
	default:
	}
	return request
}

func (s *simulation) randomTurn(d simDice, request Request) simTurn {
	turn := simTurn{Request: request, confirm: (request.Kind == Remove || request.Kind == Down) && d.oneIn(2), delay: d.upTo(3 * time.Second)}
	if pick := d.IntN(12); d.oneIn(2) {
		turn.meanwhile = func() { s.meddle(pick, false) }
	}
	if d.oneIn(3) {
		turn.killAfter, turn.gap, turn.recovery = 1+d.IntN(simPick(d, 6, 12, 24)), d.upTo(2*time.Second), simRecovery(d.IntN(int(simRecoveries)))
	}
	if d.oneIn(4) {
		turn.killAgainAfter = 1 + d.IntN(8)
	}
	if turn.cancel = d.oneIn(10); d.oneIn(5) && !turn.cancel || turn.recovery == simMovesOn {
		turn.next = new(s.randomRequest(d))
	}
	if d.oneIn(10) {
		turn.outage = time.Millisecond + d.upTo(4*time.Second)
	}
	return turn
}

// randomScript is a few turns, and then the way back to nothing, which must work whatever has gone before.
func (s *simulation) randomScript(d simDice) {
	s.setFile(d.file(s.cluster))
	if !s.cluster && !s.sqlite && d.oneIn(15) {
		s.play(simTurn{Request: s.request(Up)})
		if s.handOver(); !d.oneIn(3) {
			s.play(s.randomTurn(d, s.request(Import)))
		}
	} else {
		s.play(s.randomTurn(d, s.randomUp(d)))
	}
	for turns := 1 + d.IntN(3); turns > 0 && !s.failed(); turns-- {
		if time.Sleep(d.upTo(3 * time.Second)); d.oneIn(6) {
			s.meddle(d.IntN(12), d.oneIn(2))
			time.Sleep(simLatestEvent)
			s.settle() // it may be healed
		}
		if d.oneIn(2) {
			s.setFile(d.edit(s.file))
		}
		s.play(s.randomTurn(d, s.randomRequest(d)))
	}
	if !s.failed() && d.oneIn(2) {
		s.endWithUp()
	}
	if !s.failed() {
		s.endWithDown()
	}
}

func (s *simulation) endWithUp() {
	file := slices.Clone(s.file)
	for i, e := range file {
		file[i] = e.fixed()
	}
	s.setFile(file)
	request := s.request(Up)
	request.Plan.RemoveOrphans = true
	s.play(simTurn{Request: request})
}

func (s *simulation) endWithDown() {
	request := s.request(Down)
	request.Volumes, request.File = true, &simProject
	s.play(simTurn{Request: request})
	time.Sleep(simForever)
	defer s.lock()()
	if len(s.world.Streams) > 0 {
		s.violate("nothing stays of a stack that is down", "its events are still watched")
	}
}

// simCommandLine shows a request in a report.
type simCommandLine Request

func (q simCommandLine) String() string {
	words := slices.Concat([]string{q.ID + ":", "tutti", string(q.Kind)}, q.Services)
	if q.Stack != nil && len(q.Stack.Unselected) > 0 {
		words = append(words, q.Stack.Names()...)
	}
	var flags []string
	for flag, set := range map[string]bool{
		"--no-deps": q.NoDeps, "--no-start": q.Plan.NoStart, "--no-recreate": q.Plan.NoRecreate, "--remove-orphans": q.Plan.RemoveOrphans,
		"--force-recreate": len(q.Plan.Recreate) > len(q.Plan.KeepDone), "--renew-anon-volumes": len(q.Plan.KeepDone) > 0,
		"--wait": q.Wait, "--rollback-on-failure": q.RollbackOnFailure, "--wait-timeout=" + q.WaitTimeout.String(): q.WaitTimeout > 0,
		"--volumes": q.Volumes, "--stop": q.StopFirst, "--signal=" + q.Signal: q.Signal != "", "--file": q.File != nil, "(confirmed)": q.Confirmed != nil,
		fmt.Sprint("--index=", q.Index): q.Index > 0, fmt.Sprint("to ", q.Revision): q.Revision > 0, fmt.Sprint(q.Replicas): q.Replicas != nil,
		"(for `run " + q.Plan.Prepare + "`)": q.Plan.Prepare != "", "(" + cmp.Or(q.Cause, q.Heal) + ")": q.Cause+q.Heal != "",
	} {
		if set {
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	return strings.Join(append(words, flags...), " ")
}

// simActions lists what a plan does to each service.
func simActions(p plan.Plan) map[string]plan.Action {
	actions := map[string]plan.Action{}
	for _, step := range p.Steps {
		actions[step.Service] = step.Action
	}
	return actions
}
