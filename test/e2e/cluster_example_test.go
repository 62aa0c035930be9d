package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
)

// manual hands out the fenced examples of a page, in order.
type manual struct {
	t        *testing.T
	examples [][]string
}

func readManual(t *testing.T, page string, replacer *strings.Replacer) *manual {
	t.Helper()
	content, err := os.ReadFile("../../" + page)
	must(t, err)
	return &manual{t, regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(replacer.Replace(string(content)), -1)}
}

// next returns the next example, which must hold a text.
func (m *manual) next(holding string) string {
	m.t.Helper()
	if len(m.examples) == 0 || !strings.Contains(m.examples[0][1], holding) {
		m.t.Fatalf("want an example with %q, got %q", holding, m.examples)
	}
	example := m.examples[0][1]
	m.examples = m.examples[1:]
	return example
}

// copyShop makes the project a copy of the example, whose programs can be compiled there.
func (p *project) copyShop() {
	must(p.t, os.CopyFS(p.dir, os.DirFS("../../examples/shop")))
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile("../../" + name)
		must(p.t, err)
		p.write(name, string(content))
	}
}

func TestShopGoesToAClusterAsTheManualSays(t *testing.T) {
	t.Parallel()
	p, registry := newBuildingProject(t)
	class, port := p.offerVolumes(4), freePort(t)
	t.Cleanup(func() {
		p.kubectl("delete", "namespace", p.name+"-billing", p.name+"-mail", "--ignore-not-found", "--wait=false")
	})
	p.copyShop()
	for _, name := range []string{"compose.yaml", "billing/compose.yaml"} {
		p.write(name, strings.Replace(p.read(name), "type: kubernetes\n", "type: kubernetes\n      storage: {class: "+class+"}\n", 1))
	}
	p = p.with("SHOP="+p.name, fmt.Sprint("SHOP_PORT=", port))
	page := readManual(t, "examples/shop/README.md", strings.NewReplacer("registry.example.com/team", registry, "18450", fmt.Sprint(port), "-p shop", "-p "+p.name))
	exports := page.next("export")
	start := func(p *project, script string) *running {
		return p.startCommand(p.with("PATH="+binDir+":"+os.Getenv("PATH")).command("sh", "-ec", exports+script))
	}
	run := func(script string) result {
		t.Helper()
		return start(p, script).wait().exits(0)
	}
	// A node routes to a pod a moment after that is ready.
	awaitPage := func(path, ending string) {
		t.Helper()
		eventually(t, func() error {
			body, err := answerOf(&http.Client{Timeout: timeout, Transport: &http.Transport{DisableKeepAlives: true}}, fmt.Sprint("http://127.0.0.1:", port, path))
			if err == nil && !strings.HasSuffix(body, ending) {
				err = fmt.Errorf("%s does not end in %q: %s", path, ending, body)
			}
			return err
		})
	}

	run(page.next("tutti plan")).says("is built and pushed first", "namespace "+p.name)
	equal(t, "objects after the plan", p.objects("deployments,secrets"), "")
	run(page.next("tutti up"))
	run("tutti plan --exit-code")
	// nginx resolves the API's name as it starts, long before the API's turn.
	equal(t, "restarts of front", p.with("TUTTI_TARGET=kubernetes").instance("front").Restarts, 0)

	start(p, "exec "+page.next("tutti forward")).awaitOutput(fmt.Sprint("127.0.0.1:", port))
	awaitPage("/orders", `"today":0}`)
	run(page.next("curl")).says(`{"orders":[{"item":"oboe","invoice":1}],"today":1}`, "Thank you for buying one oboe")

	apiPods := func() string { return p.kubectl("get", "pods", "--selector=tutti.service=api", "--output=name") }
	api := apiPods()
	run(page.next("Sundays"))
	awaitPage("/", "Sundays.</p>")
	start(newProject(t), page.next("rollback")).wait().exits(0)
	awaitPage("/", "</html>")
	equal(t, "the API's pod", apiPods(), api)
	awaitPage("/orders", `"invoice":1}],"today":1}`)

	p.write("compose.override.yaml", page.next("expose"))
	run("tutti up -d").says("shop.example.com")
	equal(t, "ingresses", p.objects("ingresses"), "ingress.networking.k8s.io/front")

	run(page.next("tutti down"))
	for _, namespace := range []string{p.name, p.name + "-billing", p.name + "-mail"} {
		equal(t, "what is left in "+namespace, p.kubectl("get", "deployments,jobs,services,secrets,pvc,ingresses", "--output=name", "--namespace", namespace), "")
	}
	equal(t, "examples that were not run, but for the server's", len(page.examples), 1)
}
