package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const markup = `<img src=x onerror="document.title='run'">`

func TestDashboardInstallsFailsCorrectsAndRollsBack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("apps/greeter.yaml", fmt.Sprintf(`x-tutti:
  app:
    title: Greeter
    description: %q
    inputs:
      required: [GREETING]
      properties:
        GREETING: {type: string, title: Greeting}
        WORKERS: {type: integer, default: 1, maximum: 9}
        ADMIN_PASSWORD: {generate: password}
services:
  web:
    command: '[ "$$VERSION" != rude ] || { echo "I will not say that to $$ADMIN_PASSWORD"; exit 7; }; until [ -e %s ]; do sleep 0.05; done; exec %s'
    environment: {VERSION: '${GREETING}', WORKERS: '${WORKERS}', ADMIN_PASSWORD: '${ADMIN_PASSWORD}'}
    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}
`, markup, p.path("go"), filepath.Join(binDir, "server")))
	p.run("catalog", "add", "team", p.path("apps"))
	instance, b := p.installed("greeter"), p.ui().browse()
	b.sees(".empty", "Nothing is playing yet")
	equal(t, "the address after signing in", ask[string](b, "() => location.href"), b.at.base()+"/")

	b.shortcut("c")
	b.sees("[data-app=postgres]")
	b.shortcut("/")
	b.press("greet")
	b.lacks("[data-app=postgres]")
	b.sees("[data-app=greeter]", markup)
	b.click(".app a", "Greeter")
	b.sees("form.install")
	b.lag()
	b.fill("[name=WORKERS]", "12"+kb.Enter)
	b.sees("[data-field=GREETING] .field-error", "Is required")
	b.sees("[data-field=WORKERS] .field-error", "Must be at most 9")
	equal(t, "the field with the focus", ask[string](b, "() => document.activeElement.name"), "GREETING")
	b.fill("[name=name]", "No name"+kb.Enter)
	b.sees("[data-field=name] .field-error", "cannot name an instance")
	// An answer that comes while the user types in another field leaves the focus there.
	ask[bool](b, "() => { const real = fetch; window.fetch = (...args) => new Promise((go) => { window.answer = go; window.fetch = real }).then(() => real(...args)); return true }")
	b.fill("[name=name]", "Nor this"+kb.Enter)
	b.fill("[name=GREETING]", "ru")
	b.await("() => window.answer && !answer()")
	b.sees("[data-field=name] .field-error", "cannot name an instance")
	equal(t, "the field with the focus", ask[string](b, "() => document.activeElement.name"), "GREETING")
	b.fill("[name=name]", "greeter")
	b.fill("[name=WORKERS]", "2")
	b.fill("[name=GREETING]", "rude"+kb.Enter)
	b.sees("dialog .consent", "web")
	b.sees("dialog [type=submit]:disabled")
	b.click("[name=consent]", "")
	b.confirm("create web")

	b.sees(".why", "web failed: exited with code 7", "I will not say that to (hidden)")
	b.do(chromedp.Reload())
	b.sees("[data-task=web][data-outcome=failed]", "exited with code 7")
	b.visit("/stacks/greeter")
	b.sees(".tabs + .why", "exited with code 7")
	b.await("() => document.title.startsWith('(1) ')")

	b.click(".why a", "Correct the answers")
	b.await("() => ['GREETING', 'WORKERS', 'ADMIN_PASSWORD'].map((name) => document.querySelector(`[name=${name}]`)?.value).join() === 'rude,2,'")
	b.fill("[name=GREETING]", "hello"+kb.Enter)
	b.confirm("update web", "environment.VERSION")
	b.sees("[data-task=web][data-outcome=running]")
	p.write("go", "")
	b.sees(".arrival", "greeter is up")
	address := ask[string](b, "() => document.querySelector('.arrival .primary').href")
	equal(t, "the app at its address", versionAt(t, address), "hello")
	password := instance.served("ADMIN_PASSWORD")

	b.click(".tabs a", "Settings")
	b.fill("[name=GREETING]", "welcome"+kb.Enter)
	b.confirm("update web", "Greeting", "hello", "welcome")
	b.sees(".operation[data-outcome=succeeded]", "revision 3")
	equal(t, "after a reconfiguration", instance.served("VERSION", "WORKERS", "ADMIN_PASSWORD"), "welcome 2 "+password)

	b.click(".tabs a", "Revisions")
	b.sees(".difference", "update web", "environment.VERSION")
	b.click("button", "Roll back to revision 2")
	b.sees("dialog", "to revision 2", "environment.VERSION")
	equal(t, "while the plan is shown", instance.served("VERSION"), "welcome")
	b.confirm()
	b.sees(".operation[data-outcome=succeeded]", "Rollback")
	equal(t, "after the rollback", instance.served("VERSION"), "hello")

	b.click("button", "Uninstall")
	b.confirm("remove web")
	b.sees("h1", "down")
	b.visit("/catalog/team/greeter")
	b.await("() => document.querySelector('[name=name]')?.value === 'greeter-2'")
	b.fill("[name=name]", "greeter")
	b.click(".callout a", "its settings")
	b.click("button", "Delete its data")
	b.confirm("answers")
	b.lacks(".controls button")
	p.try("catalog", "answers", "greeter").exits(2)
}

func TestDashboardActsOnServicesAndInstances(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose("services:" + server("web", "1", "") + server("front", "1", `environment: {WEB: "{{web.url}}"}`))
		p.with("ONLY_IN_THIS_SHELL=kept").run("up", "-d")
		b := p.ui().browse()
		b.click("a.name", p.name)
		b.sees("[data-service=web]", "ready", strings.TrimPrefix(p.endpointURL("web"), "http://"))
		b.sees("[data-service=web] .spark.memory", "iB")
		b.sees(".graph .edge.refers")

		b.click("button", "Scale web")
		b.fill("dialog [type=number]", "2")
		b.confirm("scale web")
		b.sees("[data-service=web]", "2 of 2 up")
		b.lacks(".under-way")
		first := p.service("web").Instances[0]
		b.click("button", "Stop "+p.name+"-web-1")
		b.sees("[data-instance="+first.Name+"]", "stopped")
		b.sees(".graph [data-state=degraded]", "web")
		equal(t, "the other instance", p.service("web").Instances[1].State, "ready")
		if !p.containers {
			equal(t, "what the new instance inherited", p.served("ONLY_IN_THIS_SHELL"), "kept")
		}
		b.lacks(".under-way")
		b.click("button", "Start "+first.Name)
		b.sees("[data-service=web]", "2 of 2 up")
		b.lacks(".under-way")

		before := p.instance("front").PID
		b.click("button", "Restart front")
		eventually(t, func() error {
			if now := p.instance("front"); now.PID == before || now.State != "ready" {
				return fmt.Errorf("front is %+v", now)
			}
			return nil
		})
		b.lacks(".under-way")

		b.click(".tabs a", "Traffic")
		b.sees(".nothing", "Nothing has called front")
		response, err := http.Post(p.endpointURL("front")+"/orders", "text/html", strings.NewReader(markup))
		must(t, err)
		must(t, response.Body.Close())
		b.click(".exchanges a", "POST /orders")
		b.sees(".exchange", markup, "text/html", p.name+"-front-1")
		b.do(chromedp.Reload())
		b.sees(".exchange", markup)
		b.lacks("img")

		// A command's change shows without a reload.
		b.visit("/")
		b.sees("[data-stack]", "2 ready")
		p.run("kill", "--signal", "QUIT", "front")
		b.sees("[aria-label='In trouble']", "front failed")
	})
}

func TestDashboardOutlastsItsDaemon(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + server("web", "1", "") + `
	  slow: {command: [sleep, "600"], x-tutti: {process: true, ready: {log: never}, ready_timeout: 1h}}`)
	operation := decode[struct{ ID string }](p.run("up", "--no-wait", "--json")).ID
	b := p.ui().browse()
	b.click("a.name", p.name)
	b.click(".under-way", "up is running")
	b.sees("[data-task=web][data-outcome=succeeded]")
	b.sees("[data-task=slow][data-outcome=running]")
	ask[bool](b, "() => window.unreloaded = true")

	killOutright(t, p.daemonPID())
	b.sees(".stale", "This page is stale")
	p.run("ps")
	b.lacks(".stale")
	b.sees(".operation[data-outcome=running]")
	b.click("button", "Cancel")
	b.sees(".operation[data-outcome=cancelled]")
	equal(t, "it has recovered by itself", ask[bool](b, "() => window.unreloaded === true"), true)

	p.run("daemon", "stop")
	p.run("ps")
	b.visit("/stacks/" + p.name + "/operations/" + operation)
	b.sees(".operation[data-outcome=cancelled]")
	b.sees("[data-task=web][data-outcome=succeeded]")

	p.run("ui", "--stop")
	p.ui("--listen", strings.TrimPrefix(b.at.base(), "http://"))
	b.sees(".stale", "signed out")
}

func TestDashboardsTabsShareOneEventStream(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + server("web", "1", ""))
	p.run("up", "-d")
	tabs := []*browser{p.ui().browse()}
	var closeLast func()
	for range 7 { // more than a browser has connections for
		var tab *browser
		tab, closeLast = tabs[0].newTab()
		tab.visit("/")
		tabs = append(tabs, tab)
	}
	p.run("stop", "-t", "0")
	for _, tab := range tabs {
		tab.sees("[data-stack]", "1 stopped")
	}
	closeLast()
	p.run("start")
	for _, tab := range tabs[:7] {
		tab.sees("[data-stack]", "1 ready")
	}
}

func TestAnInterruptedOperationKeepsItsTasks(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`services: {unready: {command: [sleep, "600"], x-tutti: {process: true, ready: {log: never}, ready_timeout: 1h}}}`)
	operation := decode[struct{ ID string }](p.run("up", "--no-wait", "--json")).ID
	eventually(t, func() error {
		if len(p.stateFilesWith(`"name":"unready","service":"unready"`)) == 0 {
			return fmt.Errorf("the task is not stored")
		}
		return nil
	})
	p.killForGood(p.daemonPID())
	p.run("down", "-t", "0")
	p.ui().get("/operations/"+operation).is(http.StatusOK, `"kind":"up","outcome":"interrupted"`, `"name":"unready"`)
}

func TestDashboardLogs(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("more", "\x1b[31mred\x1b[0m "+markup+" \x1b]0;title\x07 é\n")
	p.compose(`services:
	  bulk: {command: 'seq -f "line %g." 100000; exec sleep 600', x-tutti: {process: true, ready: {log: line 100000}}}
	  live: {command: 'echo complaint >&2; exec tail -f -s 0.05 more', depends_on: {bulk: {condition: service_healthy}}, x-tutti: {process: true, ready: {log: red}}}`)
	p.run("up", "-d")
	b := p.ui().browse()
	b.visit("/stacks/" + p.name + "/logs")
	b.sees(".log-count", "100,002 lines")
	b.sees(".log-line", "live-1", "red "+markup+` \x1b]0;title\x07 é`)
	b.sees(".log-line .fg1", "red")
	b.await("() => document.querySelectorAll('.log-line').length < 200 && !document.querySelector('img')")

	b.shortcut("p")
	b.sees(".log-count", "paused")
	p.other("sh", "-c", "echo while paused >>more")
	b.sees(".log-count", "100,002 lines", "1 waiting")
	b.shortcut("p")
	b.sees(".log-line:last-child", "while paused")

	b.lag()
	b.shortcut("/")
	b.press("LINE 777.")
	b.sees(".matches", "1 found")
	b.press(kb.Enter)
	b.sees(".log-line.current mark", "line 777.")
	b.sees(".log", "line 776.", "line 778.")
	b.click("[name=only]", "")
	b.sees(".log-count", "1 of 100,003 lines")

	b.visit("/stacks/" + p.name + "/logs?service=live&stderr=1")
	b.sees(".log-count", "1 of 3 lines")
	b.sees(".log-line.stderr", "complaint")
	// A lost connection repeats no line and loses none.
	killOutright(t, p.daemonPID())
	p.other("sh", "-c", "echo while away >>more")
	p.run("ps")
	b.sees(".log-count", "1 of 4 lines")
	b.saveDownloadsIn(p.dir)
	b.click("button", "Download")
	download := p.awaitFile("live.log")
	equal(t, "lines in "+download, strings.Count(download, p.name+"-live-1 | "), 4)
}

func TestDashboardDrawsFiftyServicesInAnyWindow(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	t.Cleanup(func() { p.removeStack(p.name + "-other") })
	p.write("other/compose.yaml", "name: "+p.name+"-other\nservices:"+hostServer("api", "1", ""))
	p.compose(layeredStack(50) + hostServer("caller", "1", `environment: {API: "{{other.url}}"}`) + "\nx-tutti: {uses: {other: {path: ./other, service: api}}}")
	p.run("up", "-d")
	b := p.ui().browse()
	b.shortcut("g")
	b.sees("dialog")
	b.fill("dialog input", "caller"+kb.Enter)
	b.sees("tbody.chosen", "caller")
	b.sees(".node.foreign[data-state=ready]", "api")
	b.await(`() => {
		const boxes = [...document.querySelectorAll('.node > rect')].map((node) => node.getBBox().width && node.getBoundingClientRect());
		const within = (x, y) => boxes.filter((box) => x > box.left + 1 && x < box.right - 1 && y > box.top + 1 && y < box.bottom - 1).length;
		const origin = document.querySelector('.graph > svg').getBoundingClientRect();
		const passesBehind = (edge) => Array.from({ length: edge.getTotalLength() / 30 }, (_, i) => edge.getPointAtLength(30 * i)).some(({ x, y }) => within(origin.x + x, origin.y + y));
		return boxes.length === 52 && boxes.every((box) => box.width > 140 && within(box.x + 5, box.y + 5) === 1) && ![...document.querySelectorAll('.edge')].some(passesBehind);
	}`)
	b.click(".node.foreign", "api")
	b.sees("h1", p.name+"-other")
	b.sees(".node.foreign", "caller")
	b.click("button", "Take down")
	b.sees("dialog .callout", p.name, "--yes")
	b.sees("dialog [type=submit]:disabled")
	b.click("[name=yes]", "")
	b.confirm("remove api")
	b.sees(".operation[data-outcome=succeeded]", "Down")

	background := "() => getComputedStyle(document.body).backgroundColor"
	light := ask[string](b, background)
	b.click("button", "Switch theme")
	b.do(chromedp.Reload(), chromedp.EmulateViewport(360, 700))
	equal(t, "the other theme lasts", ask[string](b, background) != light, true)
	stack := "/stacks/" + p.name
	for path, content := range map[string]string{
		"/": ".row", stack: ".node", stack + "/logs": ".log-line", stack + "/traffic": ".exchanges", stack + "/operations": ".list",
		stack + "/revisions": ".step", "/catalog": ".app", "/catalog/builtin/postgres": ".field", "/stacks/none": ".empty", "/catalog/builtin/none": ".callout", "/none": ".empty",
	} {
		b.visit(path)
		b.sees(content)
		equal(t, "what overflows a narrow window at "+path, ask[int](b, "() => document.documentElement.scrollWidth - document.documentElement.clientWidth"), 0)
	}
}

func TestDashboardLoadsAgainWhenAllItsFilesAreLost(t *testing.T) {
	t.Parallel()
	b := newProject(t).ui().browse()
	b.onEachPage("sessionStorage.loads = Number(sessionStorage.loads ?? 0) + 1")
	b.blockAssets(true)
	_, _ = evaluate[bool](b, "() => { location.reload(); return true }") // the reload may come before the answer
	b.await("() => sessionStorage.loads > 1 && !document.querySelector('main')")
	b.blockAssets(false)
	b.sees("main#main")
}

// layeredStack is a file of host processes in layers of ten, each of which depends on two of the layer below.
func layeredStack(services int) string {
	file := "services:"
	for i := range services {
		needs := ""
		if below := i/10*10 - 10; below >= 0 {
			needs = fmt.Sprintf("s%d, s%d", below+i%10, below+(i+3)%10)
		}
		file += fmt.Sprintf("\n  s%d: {command: [sleep, '600'], depends_on: [%s], x-tutti: {process: true}}", i, needs)
	}
	return file
}

func TestDashboardShowsEveryTargetAndImports(t *testing.T) {
	t.Parallel()
	compose := needCompose(t)
	p, onCluster := newDockerProject(t), newClusterProject(t)
	onCluster.home = p.home
	onCluster.compose("services: {app: {image: busybox, command: [sleep, '600'], init: true, stop_grace_period: 0s, healthcheck: {test: [CMD, 'true']}}}")
	onCluster.run("up", "-d", "--target", "kubernetes")
	p.run("daemon", "stop")
	b := p.ui().browse()
	b.sees("[data-stack]", onCluster.name, "kubernetes", "1 ready")

	p.compose("services: {old: {image: busybox, command: [sleep, '600'], init: true}}")
	p.other(compose[0], append(compose[1:], "up", "-d")...)
	b.sees("[data-project="+p.name+"]", "1 running")
	// Other tests' projects come and go in this list, so the button is pressed where it stands still.
	b.visit("/stacks/" + p.name)
	b.click("button", "Import")
	b.sees(".operation[data-outcome=succeeded]", "Import")
	b.visit("/")
	b.sees("[data-stack="+p.name+"]", "1 running")
	b.lacks("[data-project=" + p.name + "]")

	b.visit("/stacks/" + onCluster.name)
	b.sees(".footnote", "does not measure pods")
	b.click("button", "Stop app")
	b.confirm("stop app", onCluster.name)
	b.sees("[data-service=app]", "stopped")
	equal(t, "the replicas", onCluster.kubectl("get", "deployment/app", "-o", "jsonpath={.spec.replicas}"), "0")

	// A namesake on this machine takes the name, but not the page; and once it is down, it hides nothing.
	onCluster.compose("services: {host: {command: [sleep, '600'], x-tutti: {process: true}}}")
	onCluster.run("up", "-d")
	b.await("() => location.pathname.includes('@')")
	b.sees("[data-service=app]")
	named := "/stacks/" + onCluster.name
	b.at.get(named).is(http.StatusOK, `"target":"local"`)
	onCluster.run("down", "-t", "0")
	b.at.get(named).is(http.StatusOK, `"target":"kubernetes"`)
	b.at.get(named+"@local").is(http.StatusOK, `"target":"local"`)
	b.at.post(named+"/operations", `{"kind": "down"}`).isProblem(http.StatusBadRequest, "several stacks", onCluster.name+"@local")
}
