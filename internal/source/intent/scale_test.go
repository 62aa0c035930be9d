package intent

import (
	"fmt"
	"strings"
	"testing"

	"tutti/internal/core"
	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

func TestScaleBringsUpOnlyWhatNewReplicasLack(t *testing.T) {
	const file = "services: {db: {image: db}, cache: {image: cache}, web: {image: web, depends_on: [db, cache]}, other: {image: other}}"
	for _, c := range []struct {
		present, want string
		replicas      int
		noDeps        bool
	}{
		{present: "", replicas: 2, want: "[cache db web] 2"},
		{present: "", replicas: 2, noDeps: true, want: "[web] 2"},
		{present: "db cache web", replicas: 2},
		{present: "db web", replicas: 2, want: "[cache web] 2"},
		{present: "db web", replicas: 2, noDeps: true},
		{present: "db web", replicas: 0},
	} {
		caller, dir := inShop(t, file, composefile.Options{})
		daemonOf(caller).status.Dir = dir
		for name := range strings.FieldsSeq(c.present) {
			service := core.ServiceStatus{Name: name, Verdict: stack.Verdict{State: stack.Running}, Instances: make([]core.InstanceStatus, 1)}
			daemonOf(caller).status.Services = append(daemonOf(caller).status.Services, service)
		}
		must(t, caller.OnStack(t.Context(), false, func(at Place) error {
			up, err := caller.scaleByUp(t.Context(), at, core.Request{Kind: core.Scale, Replicas: map[string]int{"web": c.replicas}, NoDeps: c.noDeps})
			got := ""
			if up != nil && up.Request.Plan.NoRecreate {
				got = fmt.Sprint(up.Request.Stack.Names(), up.Request.Stack.Services["web"].Replicas())
			}
			if got != c.want {
				t.Errorf("%+v brings up %q", c, got)
			}
			return err
		}))
	}
}

func TestAnotherCheckoutMayNotEnterAStackUnlessItNamesIt(t *testing.T) {
	for name, refused := range map[string]bool{"": true, "shop": false} {
		caller, dir := inShop(t, "services: {web: {image: web}}", composefile.Options{Name: name})
		must(t, caller.OnStack(t.Context(), false, func(at Place) error {
			if err := at.CheckOwner(core.Status{Stack: "shop", Dir: t.TempDir()}); (err != nil) != refused {
				t.Errorf("with -p %q: %v", name, err)
			}
			return at.CheckOwner(core.Status{Stack: "shop", Dir: dir})
		}))
	}
}
