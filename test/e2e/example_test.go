package e2e

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestHelloExample(t *testing.T) {
	t.Parallel()
	example, err := filepath.Abs("../../examples/hello")
	must(t, err)
	files := func() (names string) {
		must(t, filepath.WalkDir(example, func(path string, _ fs.DirEntry, err error) error {
			names += path + "\n"
			return err
		}))
		return names
	}
	before, stage := files(), freePort(t)
	p := newProject(t)
	p = p.with("COMPOSE_FILE="+filepath.Join(example, "compose.yaml"), "COMPOSE_PROJECT_NAME="+p.name, "TEMPO=",
		fmt.Sprint("STAGE_PORT=", stage), fmt.Sprint("ORCHESTRA_PORT=", freePort(t)))
	url := fmt.Sprint("http://127.0.0.1:", stage)
	visit := func(path, want string) string {
		t.Helper()
		response, err := http.Get(url + path)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if err != nil || !strings.Contains(string(body), want) {
			t.Fatalf("%s: want %q, got %s %q (%v)", path, want, response.Status, body, err)
		}
		return string(body)
	}

	up := p.start("up")
	up.awaitOutput(url)
	p.awaitState("stage", "ready")
	equal(t, "the rehearsal's state", p.service("rehearsal").State, "completed")
	visit("/", "Hello, tutti")
	players := map[string]bool{}
	for range 8 {
		players[visit("/notes/0", "E, andante")] = true
	}
	equal(t, "players", len(players), 2)

	p.with("TEMPO=presto").run("up", "-d")
	visit("/notes/3", "G, presto")

	must(t, up.Process.Signal(os.Interrupt))
	up.wait().says("in tune", "the curtain is up")
	equal(t, "the stage's state", p.service("stage").State, "stopped")
	equal(t, "the example's files", files(), before)
}

func TestShopExample(t *testing.T) {
	t.Parallel()
	example, err := filepath.Abs("../../examples/shop")
	must(t, err)
	p, port := newSharingProject(t), freePort(t)
	p = p.with("COMPOSE_FILE="+filepath.Join(example, "compose.yaml"), "SHOP="+p.name, fmt.Sprint("SHOP_PORT=", port), fmt.Sprint("MAIL_PORT=", freePort(t)))
	order := func(item string) string {
		t.Helper()
		response, err := http.PostForm(fmt.Sprintf("http://127.0.0.1:%d/orders", port), url.Values{"item": {item}})
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return string(body)
	}

	p.run("up", "-d")
	t.Cleanup(func() { p.try("down", "-v") })
	if page := mustAnswer(t, fmt.Sprint("http://127.0.0.1:", port)); !strings.Contains(page, "The shop") {
		t.Fatalf("the page is %s", page)
	}
	equal(t, "the first order", order("oboe"), `{"orders":[{"item":"oboe","invoice":1}],"today":1}`+"\n")
	p.run("traffic", "api", "--bodies").says("POST", "item=oboe", p.name+"-front-1")
	p.run("-p", p.name+"-mail", "logs").says("Thank you for buying one oboe")
	receipts := p.environment("api")["RECEIPTS"]

	inExample := *p
	inExample.dir = example
	intercept := inExample.start("intercept", "api", "--", "go", "run", "./api")
	intercept.awaitOutput("the shop is open")
	if orders := order("violin"); !strings.Contains(orders, `{"item":"violin","invoice":2}`) {
		t.Fatalf("while intercepted: %s", orders)
	}
	must(t, intercept.Process.Signal(os.Interrupt))
	intercept.wait()
	equal(t, "the API afterwards", p.service("api").State, "ready")

	p.run("down")
	equal(t, "stacks", p.stacks(), "")
	_, err = os.Stat(filepath.Join(receipts, "2.txt"))
	must(t, err)
	p.run("down", "-v")
	if _, err := os.Stat(receipts); err == nil {
		t.Fatal("down -v has left the receipts")
	}
}
