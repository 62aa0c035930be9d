package readiness

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
	"pgregory.net/rapid"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

const (
	s     = time.Second
	ms    = time.Millisecond
	never = 24 * time.Hour
)

var epoch = time.Unix(1000, 0)

// program is how each run of an instance behaves, by its age.
type program struct {
	busyFor, listensAt, passesAt time.Duration
	// failsAt, if set, is when its check stops passing, which its runtime tells after the check's budget.
	failsAt time.Duration
	// runs are the lengths of those that end, with code. The one after them lasts, unless loops repeats the last.
	runs     []time.Duration
	loops    bool
	code     int
	restarts bool
	// answer is what its failing check says, and sampleErr what measuring it gives.
	answer    func(age time.Duration) string
	sampleErr error
}

// world plays a program to a wait as a target and the core would, on a clock of its own.
type world struct {
	program
	rules Rules
	goal  Goal
	pod   bool
	// lag is how late the runtime tells of an exit.
	lag time.Duration

	instance stack.Instance
	said     []string
	samples  int
}

// run returns the one that is under way at a moment, or that has last ended.
func (w *world) run(at time.Duration) (number int, start, end time.Duration) {
	for ; ; number, start = number+1, end+100*ms {
		switch {
		case number < len(w.runs):
			end = start + w.runs[number]
		case w.loops:
			end = start + w.runs[len(w.runs)-1]
		default:
			end = never
		}
		if at < end+100*ms || !w.restarts {
			return number, start, end
		}
	}
}

func (w *world) observe(at time.Duration) stack.Observed {
	number, start, end := w.run(at)
	i := stack.Instance{
		ID: "1", Name: "app-1", Phase: stack.PhaseRunning, Restarts: number, Checks: w.rules.Service.Checks(),
		CreatedAt: epoch, StartedAt: epoch.Add(start), UpSince: epoch.Add(start), FinishedAt: w.instance.FinishedAt, ExitCode: w.instance.ExitCode,
	}
	check := i.Checks.Healthcheck
	switch age := at - start; {
	case at >= end+w.lag:
		if i.Phase, i.FinishedAt, i.ExitCode = stack.PhaseExited, epoch.Add(end), w.code; w.restarts {
			i.Phase, i.Restarts = stack.PhaseRestarting, number+1
		}
	case !i.Checks.Any():
	case w.failsAt > 0 && age >= w.failsAt+check.Budget():
		i.Health = stack.HealthFailing
	case age >= w.passesAt:
		i.Health = stack.HealthPassing
	default:
		if i.Health, i.CheckOutput, i.CheckFails = stack.HealthPending, "404", check != nil; w.answer != nil {
			i.CheckOutput = w.answer(age)
		}
		if i.Checks.Paced() && !w.pod && age >= check.Budget() {
			i.Health = stack.HealthFailing
		}
	}
	if i.Role = w.rules.Service.Role(); i.StartedAt.Equal(w.instance.StartedAt) {
		i.Startup = w.instance.Startup
	}
	i.Runs = w.instance.Runs.Observe(i, stack.EngineBackoff, true, epoch.Add(at))
	if w.instance = i; !w.pod {
		return stack.Observed{Replicas: []stack.Instance{i}}
	}
	// A cluster knows nothing of earlier runs or of processor use.
	i.Checks = stack.Checks{}
	plain := i
	plain.Vitals = stack.Vitals{}
	return stack.Observed{OnCluster: true, Replicas: []stack.Instance{i}, Workload: &stack.Workload{Replicas: 1, Verdict: plain.Judge(epoch.Add(at))}}
}

func (w *world) probe(at time.Duration) Probe {
	_, start, end := w.run(at)
	age := at - start
	return Probe{
		Check: func(*stack.Healthcheck) string {
			if w.failsAt > 0 && age >= w.failsAt {
				return "refused"
			}
			return ""
		},
		Now:       func() time.Time { return epoch.Add(at) },
		Listening: func() stack.Listening { return listening(w.listensAt > 0 && age >= w.listensAt) },
		Sample: func() (stack.Sample, error) {
			if w.samples++; at >= end {
				return stack.Sample{}, proc.ErrEnded
			}
			return stack.Sample{At: epoch.Add(at), CPU: min(age, w.busyFor)}, w.sampleErr
		},
	}
}

func listening(open bool) stack.Listening {
	if open {
		return stack.Listening{Any: true}
	}
	return stack.Listening{Closed: "refused"}
}

// play looks only when the instance changes or a finding asks for it, so a wait that forgets to ask ends late.
func (w *world) play() (outcome string, at time.Duration) {
	w.rules.Began, w.rules.IsNew = epoch.Add(-ms), func(stack.Instance) bool { return true }
	if w.rules.Hold == nil {
		w.rules.Hold = func() bool { return false }
	}
	w.rules.End = func() time.Time { return epoch.Add(w.rules.Timeout) }
	wait, shown, again := New(w.rules), "", time.Time{}
	for ; at < 10*time.Minute; at += 50 * ms {
		for {
			seen := w.observe(at)
			i := w.instance
			state := fmt.Sprint(i.Phase, i.Restarts, i.Health, i.CheckOutput, i.Startup, stack.Value(seen.Workload).State)
			if state == shown && (again.IsZero() || epoch.Add(at).Before(again)) {
				break
			}
			f := wait.Look(seen, w.goal, epoch.Add(at))
			if shown, again = state, f.Again; f.Crashed != nil {
				w.said = append(w.said, fmt.Sprint("crash at ", at))
			}
			if f.Warning != "" {
				w.said = append(w.said, fmt.Sprint("warning at ", at))
			}
			switch {
			case f.Failure != nil:
				return f.Failure.Reason, at
			case f.Met:
				return string(f.State), at
			case len(f.Due) > 0:
				w.instance.Startup, shown = wait.Measure(i, w.probe(at)), ""
			}
		}
	}
	return "no end", at
}

func service(changes ...func(*stack.Service)) *stack.Service {
	spec := &stack.Service{}
	for _, change := range changes {
		change(spec)
	}
	return spec
}

func checked(interval time.Duration) func(*stack.Service) {
	return func(spec *stack.Service) {
		spec.Compose.HealthCheck = &types.HealthCheckConfig{Test: []string{"CMD", "check"}, Interval: new(types.Duration(interval))}
	}
}

func yes() bool { return true }

func job(spec *stack.Service)  { spec.Tutti.Job = stack.JobAlways }
func lazy(spec *stack.Service) { spec.Tutti.Lazy = true }
func withEndpoint(spec *stack.Service) {
	spec.Tutti.Endpoints = map[string]stack.Endpoint{"http": {}}
}

func withStartPeriod(spec *stack.Service) {
	spec.Compose.HealthCheck.StartPeriod = new(types.Duration(time.Minute))
}

func limited(limit time.Duration) func(*stack.Service) {
	return func(spec *stack.Service) { spec.Tutti.ReadyTimeout = limit }
}

func saying(answer string) func(time.Duration) string {
	return func(time.Duration) string { return answer }
}

func TestWait(t *testing.T) {
	plain, quick, held := Rules{Service: service()}, Rules{Service: service(checked(2 * s))}, Goal{Held: true}
	waiting := func(interval time.Duration) Rules { return Rules{Service: service(checked(interval)), Hold: yes} }
	const stalled = "its check keeps failing, and it has been idle for 10s"
	for name, test := range map[string]struct {
		world
		want string
		at   time.Duration
		said []string
		// pods is set where a cluster's pod comes to the same end at the same time.
		pods bool
	}{
		"no check":                      {world{rules: plain}, "running", 500 * ms, nil, true},
		"no check, busy":                {world{rules: plain, program: program{busyFor: 2 * s}}, "running", 2750 * ms, nil, true},
		"no check, busy for good":       {world{rules: plain, program: program{busyFor: never}}, "running", 10 * s, nil, true},
		"no check, busy and listening":  {world{rules: plain, program: program{busyFor: never, listensAt: s}}, "running", s, nil, true},
		"no check, busy, then an exit":  {world{rules: plain, program: program{busyFor: 2 * s, runs: []time.Duration{2 * s}, code: 1}}, "exited with code 1", 2 * s, nil, false},
		"an exit told late is no rest":  {world{rules: plain, lag: 15 * s, program: program{busyFor: 2 * s, runs: []time.Duration{2 * s}, code: 1}}, "exited with code 1", 17 * s, nil, false},
		"no way to measure":             {world{rules: plain, program: program{busyFor: never, sampleErr: errors.ErrUnsupported}}, "running", 500 * ms, nil, true},
		"measuring keeps failing":       {world{rules: plain, program: program{busyFor: never, sampleErr: errors.New("no route")}}, "running", 1750 * ms, nil, true},
		"an endpoint that opens late":   {world{rules: Rules{Service: service(withEndpoint)}, goal: Goal{Endpoints: true}, program: program{listensAt: 15 * s}}, "running", 15 * s, nil, false},
		"an endpoint that stays closed": {world{rules: Rules{Service: service(withEndpoint, limited(20*s))}, goal: Goal{Endpoints: true}}, "it was not ready in 20s", 20 * s, nil, false},

		"a clean end":          {world{rules: plain, program: program{runs: []time.Duration{100 * ms}}}, "completed", 100 * ms, nil, false},
		"a server's clean end": {world{rules: quick, program: program{passesAt: never, runs: []time.Duration{s}}}, "exited with code 0, but a server has to go on running", s, nil, false},
		"a job":                {world{rules: Rules{Service: service(job)}, program: program{busyFor: never, runs: []time.Duration{3 * time.Minute}}}, "completed", 3 * time.Minute, nil, false},
		"a job that hangs":     {world{rules: Rules{Service: service(job, limited(5*s))}}, "it did not complete in 5s", 5 * s, nil, false},
		"no such program":      {world{rules: plain, program: program{runs: []time.Duration{50 * ms}, code: 127, restarts: true}}, "exited with code 127: its program was not found or cannot be run", 50 * ms, nil, false},

		"a check":             {world{rules: quick, program: program{passesAt: 300 * ms}}, "ready", 300 * ms, nil, true},
		"a wrong check":       {world{rules: quick, program: program{passesAt: never}}, stalled, 11 * s, []string{"warning at 6s"}, true},
		"a long budget":       {world{rules: Rules{Service: service(checked(30 * s))}, program: program{passesAt: never}}, stalled, 90 * s, nil, true},
		"a busy slow start":   {world{rules: quick, program: program{busyFor: 40 * s, passesAt: 45 * s}}, "ready", 45 * s, []string{"warning at 6s"}, true},
		"ever new answers":    {world{rules: quick, program: program{passesAt: 45 * s, answer: func(age time.Duration) string { return fmt.Sprint(age / (5 * s)) }}}, "ready", 45 * s, []string{"warning at 6s"}, true},
		"two answers in turn": {world{rules: quick, program: program{passesAt: never, answer: func(age time.Duration) string { return fmt.Sprint(age / s % 2) }}}, stalled, 11 * s, []string{"warning at 6s"}, true},
		"a missing program":   {world{rules: quick, program: program{busyFor: never, passesAt: never, answer: saying("/bin/sh: 1: curl: not found")}}, "the program of its check is missing", 6 * s, nil, true},
		"a check that hangs":  {world{rules: quick, program: program{passesAt: 90 * s, answer: saying("its check did not end in 30s")}}, "ready", 90 * s, nil, true},
		"a missing page":      {world{rules: quick, program: program{busyFor: 8 * s, passesAt: 8 * s, answer: saying("wget: 404 Not Found: not found")}}, "ready", 8 * s, []string{"warning at 6s"}, true},
		"a limit in the file": {world{rules: Rules{Service: service(checked(2*s), limited(time.Minute))}, program: program{passesAt: 50 * s}}, "ready", 50 * s, []string{"warning at 6s"}, true},
		"--wait-timeout":      {world{rules: Rules{Service: quick.Service, Timeout: 3 * s}, program: program{passesAt: never}}, "it was not ready in 3s", 3 * s, nil, false},
		"the check's verdict": {world{rules: Rules{Service: service(checked(2*s), lazy)}, program: program{busyFor: never, passesAt: 7 * s}}, "its check failed 3 times in a row", 6 * s, nil, true},

		"a hold":                                  {world{rules: waiting(2 * s), goal: held, program: program{passesAt: s}}, "ready", 3 * s, nil, true},
		"the longest hold":                        {world{rules: waiting(time.Minute), goal: held, program: program{passesAt: s}}, "ready", 6 * s, nil, true},
		"a hold in a start_period":                {world{rules: Rules{Service: service(checked(s), withStartPeriod), Hold: yes}, goal: held, program: program{passesAt: s}}, "ready", 5 * s, nil, true},
		"a hold holds up no one":                  {world{rules: waiting(2 * s), program: program{passesAt: s}}, "ready", s, nil, true},
		"no check, no hold":                       {world{rules: Rules{Service: service(), Hold: yes}, goal: held}, "running", 500 * ms, nil, true},
		"a crash in the hold":                     {world{rules: waiting(5 * s), goal: held, program: program{runs: []time.Duration{2 * s}, code: 2, restarts: true}}, "exited with code 2 after 2s, before the 5s of --wait had passed", 2 * s, nil, true},
		"a crash that is told late":               {world{rules: waiting(5 * s), goal: held, lag: 4 * s, program: program{runs: []time.Duration{4 * s}, code: 2}}, "exited with code 2 after 4s, before the 5s of --wait had passed", 8 * s, nil, false},
		"a server that dies, and its process not": {world{rules: waiting(4 * s), goal: held, program: program{failsAt: 2 * s}}, "it turned unhealthy, before the 4s of --wait had passed", 14 * s, nil, true},
		"busy at --wait-timeout":                  {world{rules: Rules{Service: service(), Timeout: 5 * s}, program: program{busyFor: never}}, "running", 4750 * ms, nil, true},
		"a loop of clean exits":                   {world{rules: plain, program: program{runs: []time.Duration{400 * ms}, loops: true, restarts: true}}, "exited with code 0, 61 times in 30s", 30400 * ms, nil, false},
		"a crash in monitor":                      {world{rules: Rules{Service: service(), Monitor: 5 * s}, goal: held, program: program{runs: []time.Duration{3 * s}, code: 2, restarts: true}}, "exited with code 2 after 3s, before the 5s of update_config.monitor had passed", 3 * s, nil, true},

		"two crashes and a recovery": {world{rules: quick, program: program{passesAt: 1500 * ms, runs: []time.Duration{s, s / 2}, code: 1, restarts: true}}, "ready", 3700 * ms, []string{"crash at 1s"}, true},
		"a crash loop":               {world{rules: quick, program: program{passesAt: never, runs: []time.Duration{1900 * ms}, loops: true, code: 1, restarts: true}}, "exited with code 1, 16 times in 32s", 31900 * ms, []string{"crash at 1.9s"}, false},
		"a loop that ends in time":   {world{rules: Rules{Service: service(checked(time.Minute))}, program: program{passesAt: 9500 * ms, runs: []time.Duration{9 * s, 9 * s, 9 * s}, code: 1, restarts: true}}, "ready", 45300 * ms, []string{"crash at 9s"}, true},
	} {
		for _, pod := range []bool{false, true} {
			if pod && !test.pods {
				continue
			}
			w := test.world
			w.pod = pod
			if got, at := w.play(); got != test.want || at != test.at || !slices.Equal(w.said, test.said) {
				t.Errorf("%s, pod %t: got %q at %s after %q, want %q at %s after %q", name, pod, got, at, w.said, test.want, test.at, test.said)
			}
		}
	}
}

func TestAPodThatIsFirstSeenToHaveCrashedIsNews(t *testing.T) {
	w := world{rules: Rules{Service: service()}, goal: Goal{Started: true}, pod: true, lag: -ms, program: program{runs: []time.Duration{ms}, code: 3, restarts: true}}
	if _, at := w.play(); at != 0 || !slices.Equal(w.said, []string{"crash at 0s"}) {
		t.Errorf("got %q at %s", w.said, at)
	}
}

func TestAnOrdinaryStartIsNotMeasured(t *testing.T) {
	w := world{rules: Rules{Service: service(checked(5 * s))}, program: program{busyFor: 3 * s, passesAt: 3 * s}}
	if got, _ := w.play(); got != "ready" || w.samples != 0 {
		t.Errorf("got %s after %d samples", got, w.samples)
	}
}

// Whatever a program does, a wait ends; it says up only of a run that lasts all its periods; and it fails none that is sound.
func TestWaitIsNeitherCredulousNorHasty(t *testing.T) {
	tenths := func(t *rapid.T, most int, label string) time.Duration {
		return time.Duration(rapid.IntRange(1, most).Draw(t, label)) * 100 * ms
	}
	rapid.Check(t, func(t *rapid.T) {
		waits := rapid.Bool().Draw(t, "wait")
		w := world{rules: Rules{Service: service(withEndpoint), Hold: func() bool { return waits }}, goal: Goal{Held: true}, pod: rapid.Bool().Draw(t, "pod")}
		w.busyFor = tenths(t, 90, "busy")
		w.listensAt, w.passesAt, w.restarts, w.code = w.busyFor, w.busyFor, w.pod || rapid.Bool().Draw(t, "restarts"), rapid.IntRange(0, 2).Draw(t, "code")
		var period time.Duration
		if rapid.Bool().Draw(t, "monitored") {
			w.rules.Monitor, period = 5*s, 5*s
		}
		if interval := tenths(t, 100, "interval"); rapid.Bool().Draw(t, "checked") {
			if checked(interval)(w.rules.Service); waits {
				period = max(period, min(interval, 5*s))
			}
		}
		lasts := never
		if rapid.Bool().Draw(t, "crashes") {
			lasts = tenths(t, 200, "run")
			w.runs, w.loops = []time.Duration{lasts}, true
		}
		got, at := w.play()
		switch up, needed := got == "ready" || got == "running", w.busyFor+period; {
		case got == "no end":
			t.Fatal("the wait did not end")
		case up && lasts < needed:
			t.Fatalf("%s at %s, of runs that last %s and have to last %s", got, at, lasts, needed)
		case lasts > needed+s && (!up || at > needed+s):
			t.Fatalf("%q at %s, of a run that lasts %s and has to last %s", got, at, lasts, needed)
		}
	})
}

func TestWaitOnACluster(t *testing.T) {
	starting := stack.Verdict{State: stack.Starting, Reason: "no node fits"}
	crashing := func(n int) *stack.Workload {
		return &stack.Workload{Verdict: stack.Verdict{State: stack.Restarting}, Crashes: n, Cause: &stack.Failure{Reason: "its container init: exited"}}
	}
	type look struct {
		at       time.Duration
		workload *stack.Workload
		want     string
	}
	for name, looks := range map[string][]look{
		"gone":     {{0, nil, "something else removed it"}},
		"hopeless": {{0, &stack.Workload{Hopeless: true, Cause: &stack.Failure{Reason: "no such image"}}, "no such image"}},
		"each replica has the whole time": {
			{0, &stack.Workload{Verdict: starting}, ""}, {100 * s, &stack.Workload{Verdict: starting, Ready: 1}, ""},
			{219 * s, &stack.Workload{Verdict: starting, Ready: 1}, ""}, {220 * s, &stack.Workload{Verdict: starting, Ready: 1}, "it was not ready in 3m40s: starting: no node fits"}},
		"a pull puts the deadline off": {
			{0, &stack.Workload{Verdict: starting, Pulling: true}, ""}, {300 * s, &stack.Workload{Verdict: starting, Pulling: true}, ""}, {420 * s, &stack.Workload{Verdict: starting}, "it was not ready in 7m0s"}},
		"a crash loop beside the service's container": {{5 * s, crashing(1), ""}, {34 * s, crashing(3), ""}, {35 * s, crashing(3), "its container init: exited"}},
	} {
		wait := New(Rules{Service: service()})
		for _, look := range looks {
			f := wait.Look(stack.Observed{OnCluster: true, Workload: look.workload}, Goal{}, epoch.Add(look.at))
			if got := stack.Value(f.Failure).Reason; f.Met || !strings.HasPrefix(got, look.want) || look.want == "" && got != "" {
				t.Errorf("%s, at %s: got %q, want %q", name, look.at, got, look.want)
			}
		}
	}
}
