package intent

import (
	"testing"

	"tutti/internal/core"
	"tutti/internal/host/proc"
	"tutti/internal/plan"
	"tutti/internal/source/composefile"
	"tutti/internal/target"
)

func change(t *testing.T, c *Caller, request core.Request) *Wanted {
	t.Helper()
	w, err := c.Change(t.Context(), find(t, c, false), request)
	must(t, err)
	return w
}

func TestAChangeBringsTheCallersFolderAndShell(t *testing.T) {
	c, dir := inShop(t, shopFile, composefile.Options{Profiles: []string{"tools"}})
	start := change(t, c, core.Request{Kind: core.Start}).Request
	equal(t, "the folder", start.Dir, dir)
	equal(t, "the variables", []string{start.Env.Get("SHELL"), start.FileEnv.Get("WORD")}, []string{"own", "the file's"})
	equal(t, "it inherits", start.Inherit, false)
	equal(t, "the profiles of a start", start.Profiles, &[]string{"tools"})
	equal(t, "the profiles of a stop", change(t, c, core.Request{Kind: core.Stop}).Request.Profiles, nil)
	equal(t, "the yes of a release", change(t, c, core.Request{Kind: core.Release}).Request.Yes, true)

	c.File = nil
	w, err := c.Change(t.Context(), Place{Ref: core.Ref{Name: "shop", Env: proc.Env{"KUBECONFIG=last"}}}, core.Request{Kind: core.Kill})
	must(t, err)
	equal(t, "from no folder", w.Request, core.Request{Kind: core.Kill, Signal: "SIGKILL", Env: proc.Env{"KUBECONFIG=last"}, Inherit: true})
}

func TestARemovalGoesByTheFileThatIsMeant(t *testing.T) {
	for name, c := range map[string]struct {
		file              composefile.Options
		request           core.Request
		guessed, declared bool
	}{
		"in its folder":       {composefile.Options{}, core.Request{Kind: core.Down}, false, false},
		"with its volumes":    {composefile.Options{}, core.Request{Kind: core.Down, Volumes: true}, false, true},
		"by name":             {composefile.Options{Name: "other"}, core.Request{Kind: core.Remove}, true, false},
		"by name and file":    {composefile.Options{Name: "other", Files: []string{"compose.yaml"}}, core.Request{Kind: core.Down}, false, false},
		"from standard input": {composefile.Options{Files: []string{"-"}}, core.Request{Kind: core.Remove}, false, true},
	} {
		caller, dir := inShop(t, shopFile, c.file)
		request := change(t, caller, c.request).Request
		equal(t, name+": the file's folder", request.File.Dir, dir)
		equal(t, name+": guessed", request.FileGuessed, c.guessed)
		equal(t, name+": declared", request.Declared != nil, c.declared)
	}
}

func TestAnImportNeverGoesToACluster(t *testing.T) {
	c := newCaller(t, "services: {app: {image: app}}")
	w, err := c.Change(t.Context(), Place{Ref: core.Ref{Name: "shop", Cluster: &target.Cluster{}}}, core.Request{Kind: core.Import})
	must(t, err)
	equal(t, "the stack", w.Ref, core.Ref{Name: "shop", Connection: &target.Connection{Host: "unix:///engine"}})
}

func TestBadChanges(t *testing.T) {
	for _, bad := range []core.Request{
		{Kind: core.Scale, Replicas: map[string]int{"web": -1}}, {Kind: core.Rollback, Revision: -1}, {Kind: core.Stop, Index: -1}, {Kind: core.Down, Images: "some"},
	} {
		if _, err := new(Caller).Change(t.Context(), Place{}, bad); !isInvalid(err) {
			t.Errorf("%+v gives %v", bad, err)
		}
	}
}

func TestRequestsThatFollowAnUp(t *testing.T) {
	c, dir := inShop(t, "services: {web: {build: .}, db: {image: db}}\nx-tutti: {targets: {prod: {type: kubernetes, registry: example.com}}}", composefile.Options{})
	up, err := c.Up(t.Context(), UpOptions{Recreate: true, Request: core.Request{Build: true, Pull: "always", Plan: plan.Options{RemoveOrphans: true}}})
	must(t, err)
	again, rebuild, kill := up.Again().Request, up.Rebuild([]string{"web"}).Request, up.End(core.Kill, nil).Request
	equal(t, "again", []any{again.Build, again.Pull, again.Plan}, []any{false, "", plan.Options{RemoveOrphans: true}})
	equal(t, "a rebuild", []any{rebuild.Build, rebuild.Stack.Names(), rebuild.Plan}, []any{true, []string{"web"}, plan.Options{}})
	equal(t, "a kill", []any{kill.Signal, kill.Yes, kill.Dir}, []any{"SIGKILL", true, dir})
	equal(t, "the yes of a restart", up.Restart([]string{"web"}).Request.Yes, false)
	equal(t, "what the first recreates", len(up.Request.Plan.Recreate), 2)

	c.Target = "prod"
	up, err = c.Up(t.Context(), UpOptions{})
	must(t, err)
	equal(t, "the yes of a stop on a cluster", up.End(core.Stop, nil).Request.Yes, false)
}

func TestAOneOff(t *testing.T) {
	c, _ := inShop(t, "services: {web: {image: web, restart: always, ports: ['80:80'], environment: {A: file, B: file}}}\nx-tutti: {targets: {prod: {type: kubernetes}}}", composefile.Options{})
	options := RunOptions{Service: "web", Args: []string{"sh"}, Env: []string{"B=flag", "WORD"}}
	w, err := c.Up(t.Context(), UpOptions{Services: []string{"web"}})
	must(t, err)
	_, err = w.PrepareRun(options)
	must(t, err)
	equal(t, "what is prepared", w.Request.Plan.Prepare, "web")
	oneOff, err := w.OneOff(options, "id", core.Environment{}, core.Status{})
	must(t, err)
	spec := oneOff.Service.Compose
	equal(t, "its variables", []string{*spec.Environment["A"], *spec.Environment["B"], *spec.Environment["WORD"]}, []string{"file", "flag", "the file's"})
	equal(t, "the rest", []any{[]string(spec.Command), spec.Restart, len(spec.Ports)}, []any{options.Args, "", 0})

	c.Target, options.ServicePorts = "prod", true
	w, err = c.Up(t.Context(), UpOptions{Services: []string{"web"}})
	must(t, err)
	if _, err := w.PrepareRun(options); !isInvalid(err) {
		t.Errorf("a pod with ports gives %v", err)
	}
}
