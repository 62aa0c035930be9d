package cli

import (
	"testing"
	"time"

	"tutti/internal/core"
	"tutti/internal/stack"
)

func TestPsHasComposesColumns(t *testing.T) {
	hour := time.Now().Add(-3 * time.Hour)
	instance := func(service string, phase stack.Phase, ports ...stack.Port) []core.InstanceStatus {
		return []core.InstanceStatus{{
			Instance: stack.Instance{
				ID: service + "0123456789abcdef", Name: "shop-" + service + "-1", Service: service, Image: "nginx", Phase: phase, Ports: ports,
				CreatedAt: hour, StartedAt: hour, FinishedAt: hour, ExitCode: 3,
			},
			Details: &core.Details{Command: []string{"sh", "-c", "exec the server now"}, Labels: map[string]string{"app.tier": "front"}},
		}}
	}
	tcp := func(port int) stack.Port { return stack.Port{Target: port, Protocol: "tcp"} }
	status := core.Status{Stack: "shop", Services: []core.ServiceStatus{
		{Name: "job", Instances: instance("job", stack.PhaseExited)},
		{Name: "old", Instances: instance("old", stack.PhaseRunning), Orphan: true},
		{Name: "web", Instances: instance("web", stack.PhaseRunning, stack.Port{HostIP: "::", Published: 8080, Target: 80, Protocol: "tcp"}, tcp(90), tcp(91))},
	}}
	for want, flags := range map[string]psFlags{
		"NAME         IMAGE     COMMAND                  SERVICE   CREATED       STATUS       PORTS\n" +
			"shop-web-1   nginx     \"sh -c 'exec the ser…\"   web       3 hours ago   Up 3 hours   90-91/tcp, [::]:8080->80/tcp\n": {format: "table"},
		"CONTAINER ID   EXIT CODE   tier\njob012345678   3           front\n": {format: `table {{.ID}}\t{{.ExitCode}}\t{{.Label "app.tier"}}`, statuses: []string{"exited"}},
		"NAME      CREATED AT\n":                                {format: `table {{.Name}}\t{{.CreatedAt}}`, statuses: []string{"paused"}},
		"web0123456789abcdef \"sh -c 'exec the server now'\"\n": {format: "{{.ID}} {{.Command}}", noTrunc: true},
		"Sho running\n":                                         {format: "{{truncate .Project 3 | title}}{{pad .State 1 0}}"},
		"\"90-91/tcp, [::]:8080->80/tcp\"\n":                    {format: "{{json .Ports}}"},
		"web0123456789abcdef\n":                                 {quiet: true},
		"job\nold\nweb\n":                                       {services: true, all: true, orphans: true},
	} {
		if got, err := flags.asCompose(status); got != want || err != nil {
			t.Errorf("%+v gives %v and\n%swant\n%s", flags, err, got, want)
		}
	}
	for _, format := range []string{"yaml", "{{.Nope}}", "{{.Name"} {
		if got, err := (&psFlags{format: format}).asCompose(status); err == nil {
			t.Errorf("%s gives %q", format, got)
		}
	}
}
