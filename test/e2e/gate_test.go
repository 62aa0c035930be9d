package e2e

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"tutti/internal/host/supervisor"
)

func TestDashboardLetsInOnlyItsUser(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	at := p.ui()
	equal(t, "the address", regexp.MustCompile(`^http://127\.0\.0\.1:\d+/\?token=`+at.Token+`$`).MatchString(at.URL), true)
	equal(t, "a second ui", p.ui(), at)
	stored, err := os.Stat(filepath.Join(p.home, "dashboard.json"))
	must(t, err)
	equal(t, "the mode of the token's file", stored.Mode().Perm(), 0o600)

	for _, path := range []string{"/api/v1/stacks", "/api/v1/openapi.json", "/api/v1/events", "/metrics", "/api/v1/stacks?token=" + at.Token} {
		at.anonymous("GET "+path, "").isProblem(http.StatusUnauthorized)
	}
	at.anonymous("GET /api/v1/stacks", "", "Authorization", "Bearer wrong").isProblem(http.StatusUnauthorized)
	at.anonymous("GET /", "").is(http.StatusUnauthorized, "tutti ui")
	equal(t, "where a wrong token leads", at.anonymous("GET /?token=wrong", "").is(http.StatusUnauthorized).Header.Get("Location"), "")
	policy := at.anonymous("GET /", "", at.bearer()...).is(http.StatusOK).Header.Get("Content-Security-Policy")
	equal(t, "a strict "+policy, strings.HasPrefix(policy, "default-src 'none'") && !strings.Contains(policy, "unsafe"), true)

	exchange := at.anonymous("GET /catalog?q=db&token="+at.Token, "").is(http.StatusSeeOther)
	page, key, _ := strings.Cut(exchange.Header.Get("Location"), "#key=")
	equal(t, "the page after the exchange", page, "/catalog?q=db")
	equal(t, "a path that looks like a host", at.anonymous("GET //elsewhere.test/?token="+at.Token, "").Header.Get("Location"), "/elsewhere.test/#key="+key)
	equal(t, "cookies, which other ports would be sent", len(exchange.Cookies()), 0)
	equal(t, "the key is the token", key == at.Token, false)

	// A page on another port of this machine is the same site, but may only link to ours.
	const change = "POST /api/v1/installs/plan"
	at.anonymous(change, `{"app": "none"}`, "Origin", at.base(), "Authorization", "Bearer "+key).isProblem(http.StatusNotFound, "none")
	for _, origin := range []string{"http://127.0.0.1:1", "http://localhost:3000", "null", "https://elsewhere.test"} {
		at.anonymous(change, "{}", at.bearer("Origin", origin)...).isProblem(http.StatusForbidden, "other origins")
		at.anonymous("GET /api/v1/stacks", "", at.bearer("Origin", origin)...).isProblem(http.StatusForbidden)
	}
	at.anonymous("GET /api/v1/stacks", "", at.bearer("Sec-Fetch-Site", "same-site")...).isProblem(http.StatusForbidden)
	at.anonymous("GET /api/v1/stacks", "", "Accept", "text/html").isProblem(http.StatusUnauthorized)
	at.anonymous("GET /", "", "Accept", "text/html", "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "iframe").isProblem(http.StatusForbidden)
	at.anonymous("GET /", "", "Accept", "text/html", "Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document").is(http.StatusOK, "<title>")
	for host, status := range map[string]int{"localhost:9": 200, "[::1]:9": 200, "rebound.test": 403, "localhost.rebound.test": 403, "192.0.2.1": 403} {
		at.anonymous("GET /api/v1/stacks", "", at.bearer("Host", host)...).is(status)
	}

	// What only a command may do is not on the port.
	daemon := p.daemonPID()
	at.anonymous("GET /api/v1/stacks", "", at.bearer("Tutti-Build", strconv.Itoa(1<<62))...).is(http.StatusOK)
	at.post("/daemon/stop", "").isProblem(http.StatusNotFound)
	at.post("/dashboard", `{"address": "0.0.0.0:0"}`).isProblem(http.StatusNotFound)
	equal(t, "the daemon", p.daemonPID(), daemon)
}

func TestDashboardMovesAndStops(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	first := p.ui()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	p.try("ui", "--listen", taken.Addr().String()).exits(2).says("address already in use", "--listen")
	p.try("ui", "--listen", "some.name:80").exits(2).says("IP:PORT")
	first.get("/stacks").is(http.StatusOK)

	_, key, _ := strings.Cut(first.anonymous("GET /?token="+first.Token, "").Header.Get("Location"), "#key=")
	first.anonymous("GET /api/v1/stacks", "", "Authorization", "Bearer "+key).is(http.StatusOK)
	number := strconv.Itoa(freePort(t))
	moved := p.ui("--listen", number, "--host", "box.test")
	equal(t, "the new address", moved.URL, "http://127.0.0.1:"+number+"/?token="+first.Token)
	moved.anonymous("GET /api/v1/stacks", "", "Authorization", "Bearer "+key).isProblem(http.StatusUnauthorized)
	p.run("daemon", "stop")
	p.run("ls")
	moved.anonymous("GET /api/v1/stacks", "", moved.bearer("Host", "box.test")...).is(http.StatusOK)

	p.run("ui", "--stop").says("off")
	for _, at := range []port{first, moved} {
		if conn, err := net.Dial("tcp", strings.TrimPrefix(at.base(), "http://")); err == nil {
			conn.Close()
			t.Fatalf("%s is still open", at.base())
		}
	}
	again := p.ui()
	again.anonymous("GET /api/v1/stacks", "", first.bearer()...).isProblem(http.StatusUnauthorized)
}

func TestPortHidesSecrets(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const earlier, present, inURL, inherited = `earlier"<s3cret>`, "marzipan", "url-pa55word", "from-the-sh3ll"
	p.compose(`services:
	  web:
	    command: 'echo "$$API_TOKEN $$DATABASE $$DEPLOY_TOKEN"; echo "$$OPTIONS" >&2; exec $SERVER'
	    environment: {API_TOKEN: $TOKEN, DATABASE: 'postgres://me:` + inURL + `@db/x', OPTIONS: 'Server=db;Password=inl1ne-pass', USE_AUTH: "true", WEAK_PASSWORD: web}
	    x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}}
	  crash:
	    command: 'echo "cannot use $$API_TOKEN, which is true"; printf "%0293d%s" 0 "$$API_TOKEN"; exit 1'
	    environment: {API_TOKEN: $TOKEN}
	    depends_on: {web: {condition: service_healthy}}
	    x-tutti: {process: true}`)
	p.with("TOKEN="+earlier).try("up", "-d").exits(1)
	p.with("TOKEN="+present, "DEPLOY_TOKEN="+inherited).try("up", "-d").exits(1)
	mustAnswer(t, p.endpointURL("web")+"/env?name=API_TOKEN&plain="+url.QueryEscape(present))
	p.write("apps/greeter/compose.yaml", hostApp(""))
	p.write("apps/greeter/run.sh", "echo the password is $ADMIN_PASSWORD; "+hostScript("first"))
	p.run("catalog", "add", "team", p.path("apps"))
	p.run("install", "greeter", "--set", "GREETING=hello", "--yes")
	generated := p.installed("greeter").served("ADMIN_PASSWORD")
	p.run("daemon", "stop") // the next one has seen no command's environment
	at, stack := p.ui(), "/stacks/"+p.name
	p.run("ps")

	shown := at.get(stack+"/why").is(http.StatusOK, "cannot use (hidden), which is true").body
	for _, path := range []string{
		"/stacks", stack, stack + "/why", stack + "/revisions", stack + "/difference?from=1&to=2", stack + "/operations", stack + "/logs.txt",
		stack + "/traffic?service=web&headers=true&bodies=true", "/stacks/greeter", "/stacks/greeter/app", "/stacks/greeter/logs.txt", "/stacks/greeter/revisions",
	} {
		shown += at.get(path).is(http.StatusOK).body
	}
	for _, operation := range last[[]struct{ ID string }](at.get(stack + "/operations")) {
		shown += at.get("/operations/"+operation.ID).is(http.StatusOK, "cannot use (hidden)").body
	}
	for _, data := range regexp.MustCompile(`"data":"([^"]*)"`).FindAllStringSubmatch(at.get(stack+"/logs").body, -1) {
		line, err := base64.StdEncoding.DecodeString(data[1])
		must(t, err)
		shown += "decoded: " + string(line)
	}
	shown += fmt.Sprint(at.events("/events").until("synced", "")) + at.post(stack+"/plan", `{"kind": "rollback", "revision": 1}`).body
	for _, want := range []string{"decoded: (hidden) postgres://me:(hidden)@db/x (hidden)", "the password is (hidden)", `"name":"web"`, `"GREETING":"hello"`} {
		equal(t, "shows "+want, strings.Contains(shown, want), true)
	}
	for _, secret := range []string{"s3cret", present[:5], "inl1ne", inURL, inherited, generated} {
		if i := strings.Index(shown, secret); i >= 0 {
			t.Errorf("%s shows in %s", secret, shown[max(0, i-200):i+len(secret)])
		}
	}
	for _, path := range []string{"/stacks/greeter/installation", stack + "/imported", stack + "/environment"} {
		at.get(path).isProblem(http.StatusNotFound)
	}
	at.get(stack + "/difference?from=1&to=2&show_values=true").isProblem(http.StatusBadRequest)
	at.get(stack + "?details=true").isProblem(http.StatusBadRequest)
	p.run("logs", "web").says(present)
}

func TestSecretsStayHiddenAfterTheirDaemonHasLeft(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const token, inURL = `t0k<en/"Zq7k`, "pa55%40Wv9x"
	p.write("crash.sh", `echo "plain $TOKEN."; echo 'in JSON t0k\u003cen\/\"Zq7k.'; echo "encoded t0k%3Cen%2F%22Zq7k."; echo decoded pa55@Wv9x.; printf "%0293d%s" 0 "$TOKEN"; exit 1`)
	// The server joins stdout, since the two streams have no order between them.
	p.write("pieces.sh", `printf 'first t0k<e'; until [ -e go ]; do sleep 0.02; done; echo 'n/"Zq7k second'; exec $SERVER 2>&1`)
	p.compose(`services:
	  crash: {command: sh crash.sh, x-tutti: {process: true}}
	  web: {command: sh pieces.sh, profiles: [later], x-tutti: {process: true, endpoints: {http: {port_env: PORT}}, ready: {log: first}}}`)
	p.with("TOKEN="+token, "DATABASE=postgres://me:"+inURL+"@db/x").try("up", "-d").exits(1)
	// The supervisor leaves with the daemon, and with it the last that knew the variables.
	p.run("daemon", "stop")
	eventually(t, func() error {
		if supervisor.NewClient(filepath.Join(p.home, "stacks", p.name)).Locked() {
			return errors.New("the supervisor runs")
		}
		return nil
	})
	at, stack := p.ui(), "/stacks/"+p.name
	lines := []string{"plain (hidden).", "in JSON (hidden).", "encoded (hidden).", "decoded (hidden).", "0(hidden)"}
	at.get(stack+"/logs.txt").is(http.StatusOK, lines...)
	at.get(stack+"/why").is(http.StatusOK, lines...)
	at.get("/operations/"+last[[]struct{ ID string }](at.get(stack + "/operations"))[0].ID).is(http.StatusOK, lines...)

	p.run("up", "-d", "web")
	followed := bufio.NewReader(at.open("GET /api/v1"+stack+"/logs.txt?service=web&follow=true", "", at.bearer()...).Body)
	for _, want := range []string{"| first (hidden)\n", "| (hidden) second\n"} {
		line, err := followed.ReadString('\n')
		must(t, err)
		equal(t, "the end of "+line, strings.HasSuffix(line, want), true)
		p.write("go", "")
	}
	p.run("logs", "web").says(token)
	eventually(t, func() error {
		if response, err := http.Get(p.endpointURL("web") + "/hooks/" + url.PathEscape(token)); err == nil {
			response.Body.Close()
		}
		if shown := p.run("traffic", "web").stdout; !strings.Contains(shown, "GET /hooks/(hidden)") {
			return errors.New("the traffic is " + shown)
		}
		return nil
	})
}

func TestPortHidesWhatAnotherStackSupplies(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	t.Cleanup(func() { p.removeStack(p.name + "-other") })
	p.write("other/compose.yaml", "name: "+p.name+`-other
services: {queue: {provider: {type: queue}}}
x-tutti: {providers: {queue: {command: [echo, 'tutti.result: {"password": "0ther-s3cret"}']}}}`)
	p.compose(`services: {web: {command: 'echo "it is $$LOGIN"; exec sleep 600', x-tutti: {process: true, ready: {log: it is}, environment: {LOGIN: "{{queue.password}}"}}}}
	x-tutti: {uses: {queue: {path: ./other}}}`)
	p.run("up", "-d")
	p.run("logs").says("it is 0ther-s3cret")
	p.ui().get("/stacks/"+p.name+"/logs.txt").is(http.StatusOK, "it is (hidden)")
}

func TestAnAppOnAnotherPortGetsNothingFromTheBrowser(t *testing.T) {
	t.Parallel()
	var received syncBuffer
	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(&received, r.Header.Get("Cookie"), r.Header.Get("Authorization"), r.Header.Get("Referer"))
		fmt.Fprint(w, "<!doctype html><main>the app</main>")
	}))
	defer app.Close()
	b := newProject(t).ui().browse()
	b.sees(".empty", "Nothing is playing yet")
	ask[string](b, "(address) => location.href = address", app.URL)
	b.sees("main", "the app")
	equal(t, "what the app can read", ask[string](b, "() => document.cookie + Object.keys(localStorage) + document.referrer"), "")
	equal(t, "what the app was sent", strings.ReplaceAll(received.String(), app.URL+"/", ""), "")

	// A link back works; a browser that has lost its key is told what to do.
	ask[string](b, "(address) => location.href = address", b.at.base()+"/catalog")
	b.sees("[data-app=postgres]")
	ask[bool](b, "() => !localStorage.clear()")
	b.visit("/")
	b.sees("main", "not signed in", "tutti ui")
}

func TestTheBrowserIsGivenATicketThatWorksOnce(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write("browser", "#!/bin/sh\necho \"$1\" >"+p.path("opened"))
	at := p.ui()
	p.with("BROWSER=" + p.path("browser")).startOnTerminal("ui").wait().exits(0).says(at.URL)
	opened := p.awaitFile("opened")
	equal(t, "the token on a command line", strings.Contains(opened, at.Token), false)
	at.anonymous("GET "+strings.TrimPrefix(opened, at.base()), "").is(http.StatusSeeOther)
	at.anonymous("GET "+strings.TrimPrefix(opened, at.base()), "").is(http.StatusUnauthorized)
}
