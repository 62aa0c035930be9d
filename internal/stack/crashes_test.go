package stack

import (
	"fmt"
	"testing"
	"time"

	"github.com/compose-spec/compose-go/v2/types"
)

func second(n float64) time.Time { return now.Add(time.Duration(n * float64(time.Second))) }

// seen is an instance whose last run started and whose last run ended at some seconds; 0 is for no end.
func seen(phase Phase, restarts int, started, finished float64, changes ...func(*Instance)) Instance {
	i := Instance{Phase: phase, Restarts: restarts, CreatedAt: now, StartedAt: second(started), UpSince: second(started)}
	if finished > 0 {
		i.FinishedAt, i.ExitCode = second(finished), 2
	}
	for _, change := range changes {
		change(&i)
	}
	return i
}

func TestRunsRememberCrashes(t *testing.T) {
	clean := func(i *Instance) { i.ExitCode = 0 }
	server := func(i *Instance) { i.Role = RoleServer }
	first := seen(PhaseRunning, 0, 0, 0)
	for name, test := range map[string]struct {
		looks []Instance
		// want has each crash as count×length@end.
		want string
	}{
		"an exit, seen twice":       {[]Instance{first, seen(PhaseExited, 0, 0, 2), seen(PhaseExited, 0, 0, 2)}, "1×2s@2s "},
		"a restart":                 {[]Instance{first, seen(PhaseRestarting, 1, 0, 2), seen(PhaseRunning, 1, 3, 2), seen(PhaseRestarting, 2, 3, 7)}, "1×2s@2s 1×4s@7s "},
		"a restart counted late":    {[]Instance{first, seen(PhaseRestarting, 0, 0, 2), seen(PhaseRunning, 1, 3, 2), seen(PhaseRestarting, 1, 3, 7)}, "1×2s@2s 1×4s@7s "},
		"a restart between looks":   {[]Instance{first, seen(PhaseRunning, 1, 3, 2)}, "1×2s@2s "},
		"started again by hand":     {[]Instance{seen(PhaseExited, 0, 0, 2), seen(PhaseRunning, 0, 9, 2), seen(PhaseExited, 0, 9, 10)}, "1×2s@2s 1×1s@10s "},
		"restarted by hand":         {[]Instance{first, seen(PhaseRunning, 0, 3, 2)}, ""},
		"stopped":                   {[]Instance{first, seen(PhaseExited, 0, 0, 2, func(i *Instance) { i.Stopped = true }), seen(PhaseRunning, 0, 3, 2)}, ""},
		"stopped between two runs":  {[]Instance{seen(PhaseRestarting, 1, 0, 2), seen(PhaseExited, 1, 0, 2, func(i *Instance) { i.Stopped = true })}, "1×2s@2s "},
		"excused":                   {[]Instance{first, seen(PhaseExited, 0, 0, 2, func(i *Instance) { i.Excused = true })}, ""},
		"excused until its event":   {[]Instance{first, seen(PhaseExited, 0, 0, 2, func(i *Instance) { i.Excused = true }), seen(PhaseExited, 0, 0, 2)}, "1×2s@2s "},
		"a lost keeper":             {[]Instance{first, seen(PhaseRestarting, 1, 0, 2, func(i *Instance) { i.Error = "lost" }), seen(PhaseRunning, 1, 3, 2)}, ""},
		"a clean end":               {[]Instance{first, seen(PhaseRestarting, 1, 0, 2, clean), seen(PhaseRunning, 1, 3, 2, clean)}, ""},
		"a server's clean end":      {[]Instance{first, seen(PhaseExited, 0, 0, 2, clean, server)}, "1×2s@2s "},
		"a loop that no one saw":    {[]Instance{seen(PhaseRestarting, 5, 9.5, 11.5)}, "1×2s@2s 4×2s@11.5s "},
		"a day of it":               {[]Instance{seen(PhaseRestarting, 1400, 86240.3, 86242.3)}, "1×2s@2s 1399×2s@23h57m22.3s "},
		"a loop after a sound hour": {[]Instance{seen(PhaseRestarting, 5, 3609.5, 3611.5)}, "1×59m54s@59m54s 4×2s@1h0m11.5s "},
	} {
		var runs Runs
		for _, look := range test.looks {
			runs = runs.Observe(look, EngineBackoff, false, second(1e6))
		}
		got := ""
		for _, crash := range runs.Crashes {
			got += fmt.Sprintf("%d×%s@%s ", crash.Count, crash.Lasted, crash.At.Sub(now))
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestACrashPutsLaterRunsOnProbation(t *testing.T) {
	const told = "it has crashed 2 times; the last run exited with code 2 after 1s"
	for _, test := range []struct {
		longest, age float64
		want         Verdict
		next         float64
	}{
		{3, 5.9, Verdict{Starting, told + ", so this one counts after 6s"}, 6},
		{3, 6, Verdict{IsReady, told}, 299},
		{100, 29, Verdict{Starting, told + ", so this one counts after 30s"}, 30},
		{100, 30, Verdict{IsReady, told}, 299},
	} {
		i := Instance{Phase: PhaseRunning, Health: HealthPassing, UpSince: now}
		i.Runs.Crashes = []Crash{
			{At: second(-301), Lasted: time.Hour, Count: 1},
			{At: second(-1), Lasted: second(test.longest).Sub(now), Count: 1},
			{At: now, Lasted: time.Second, Reason: "exited with code 2", Count: 1},
		}
		if got, next := i.Judge(second(test.age)), i.NextChange(second(test.age)); got != test.want || !next.Equal(second(test.next)) {
			t.Errorf("%+v: got %v until %s", test, got, next.Sub(now))
		}
		if got := i.Judge(second(300)); got != (Verdict{State: IsReady}) {
			t.Errorf("after five minutes: got %v", got)
		}
	}
}

func TestEvidenceIsOfOneRun(t *testing.T) {
	var i Instance
	for _, look := range []Instance{seen(PhaseRunning, 0, 0, 0), seen(PhaseRunning, 1, 3, 2), seen(PhaseRestarting, 2, 3, 7), seen(PhaseRunning, 2, 17, 7)} {
		look.Runs = i.Runs.Observe(look, EngineBackoff, true, now)
		i = look
	}
	if got := i.CrashedRun(); !got.Since.Equal(second(2.5)) || !got.Until.Equal(second(7.05)) {
		t.Errorf("the run that crashed: %s to %s", got.Since.Sub(now), got.Until.Sub(now))
	}
	if got := i.LastRun(); !got.Since.Equal(second(16)) || !got.Until.IsZero() {
		t.Errorf("the present run: %s to %s", got.Since.Sub(now), got.Until)
	}
}

func TestWhatIsAServer(t *testing.T) {
	check := &types.HealthCheckConfig{Test: []string{"CMD", "true"}}
	ports := []types.ServicePortConfig{{Target: 80}}
	for name, test := range map[string]struct {
		change func(*Service)
		want   Role
	}{
		"nothing":            {func(*Service) {}, RoleOther},
		"a restart policy":   {func(s *Service) { s.Compose.Restart = "always" }, RoleOther},
		"a check":            {func(s *Service) { s.Compose.HealthCheck = check }, RoleServer},
		"an endpoint":        {func(s *Service) { s.Tutti.Endpoints = map[string]Endpoint{"http": {}} }, RoleServer},
		"awaited as healthy": {func(s *Service) { s.AwaitedHealthy = true }, RoleServer},
		"start-first": {func(s *Service) {
			s.Compose.Deploy = &types.DeployConfig{UpdateConfig: &types.UpdateConfig{Order: "start-first"}}
		}, RoleServer},
		"a check, no restart":   {func(s *Service) { s.Compose.HealthCheck, s.Compose.Restart = check, "no" }, RoleOther},
		"a port, no restart":    {func(s *Service) { s.Compose.Ports, s.Compose.Restart = ports, "no" }, RoleServer},
		"a job with everything": {func(s *Service) { s.Compose.Ports, s.Compose.HealthCheck, s.Tutti.Job = ports, check, JobAlways }, RoleJob},
	} {
		var s Service
		if test.change(&s); s.Role() != test.want {
			t.Errorf("%s: got %d, want %d", name, s.Role(), test.want)
		}
	}
}
