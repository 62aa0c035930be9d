package e2e

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const (
	writableBind = "add :ro"
	engineSocket = "no Docker engine"
	namedUser    = "write the number"
)

// refusedInCorpus lists, for each project that a cluster cannot honour, the fields and their hints.
var refusedInCorpus = map[string]map[string]string{
	"angular":                       {"web.volumes.0": writableBind},
	"apache-php":                    {"web.volumes.0": writableBind},
	"elasticsearch-logstash-kibana": {"logstash.volumes.0": writableBind, "logstash.volumes.1": writableBind},
	"flask-redis":                   {"web.volumes.0": writableBind},
	"minecraft":                     {"minecraft.volumes.0": writableBind},
	"nginx-flask-mongo":             {"backend.volumes.0": writableBind, "web.volumes.0": writableBind},
	"nginx-golang-postgres":         {"db.user": namedUser},
	"nginx-wsgi-flask":              {"nginx-proxy.volumes.0": writableBind},
	"pihole-cloudflared-DoH":        {"pihole.volumes.0": writableBind, "pihole.volumes.1": writableBind},
	"plex":                          {"plex.volumes.0": writableBind},
	"portainer":                     {"portainer.volumes.0": engineSocket},
	"prometheus-grafana":            {"grafana.volumes.0": writableBind, "prometheus.volumes.0": writableBind},
	"react-express-mongodb":         {"backend.volumes.0": writableBind, "frontend.volumes.0": writableBind},
	"react-express-mysql":           {"backend.volumes.1": writableBind, "backend.volumes.2": writableBind, "frontend.volumes.0": writableBind},
	"react-java-mysql":              {"frontend.volumes.0": writableBind},
	"react-rust-postgres":           {"backend.volumes.0": writableBind},
	"traefik-golang":                {"frontend.volumes.0": engineSocket},
	"vuejs":                         {"web.volumes.0": writableBind},
	"wasmedge-kafka-mysql":          {"redpanda.volumes.0": writableBind},
	"wasmedge-mysql-nginx":          {"frontend.volumes.0": writableBind},
	"wireguard":                     {"wireguard.volumes.0": writableBind, "wireguard.volumes.1": writableBind, "wireguard.volumes.2": writableBind},
}

var refusal = regexp.MustCompile(`(?m)^(?:error: )?compose\.ya?ml:\d+: services\.(\S+): (.*)$`)

// A project that is refused must pass once its hint is taken.
func TestTheCorpusPassesADryRun(t *testing.T) {
	corpus := needCorpus(t, "awesome-compose")
	t.Parallel()
	cluster := newClusterProject(t)
	files, err := filepath.Glob(filepath.Join(corpus, "*", "*compose.y*ml"))
	if err != nil || len(files) == 0 {
		t.Fatalf("no projects in %s (%v)", corpus, err)
	}
	for _, file := range files {
		name := filepath.Base(filepath.Dir(file))
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := &project{t: t, name: cluster.name, dir: t.TempDir(), home: cluster.home, env: cluster.with("TUTTI_DIGEST_KEY=key").env}
			must(t, os.CopyFS(p.dir, os.DirFS(filepath.Dir(file))))
			// The corpus holds only the Compose files.
			for _, missing := range []string{"db/password.txt", "proxy/nginx.conf", "backend/src/main", "frontend/src/main"} {
				p.write(missing, "a stand-in")
			}
			p.write("target.yaml", "x-tutti: {targets: {kubernetes: {registry: registry.example.com/team}}}")
			args := []string{"render", "--show-values", "-p", p.name, "-f", filepath.Base(file), "-f", "target.yaml"}
			if want := refusedInCorpus[name]; want != nil {
				refused := p.try(args...).exits(2)
				found := refusal.FindAllStringSubmatch(refused.stderr, -1)
				if len(found) != len(want) || slices.ContainsFunc(found, func(m []string) bool { return want[m[1]] == "" || !strings.Contains(m[2], want[m[1]]) }) {
					t.Fatalf("want the refusals %v: %s", want, refused)
				}
				p.write("fixes.yaml", hints(want))
				args = append(args, "-f", "fixes.yaml")
			}
			p.dryRun(p.run(args...).stdout)
		})
	}
}

// hints returns an override that gives each service a numeric user, or a named volume in place of its mounts.
func hints(refusals map[string]string) string {
	lines := []string{"volumes: {fixed: {}}", "services:"}
	for field, hint := range refusals {
		service, _, _ := strings.Cut(field, ".")
		line := "  " + service + ": {volumes: !override ['fixed:/fixed']}"
		if hint == namedUser {
			line = "  " + service + ": {user: '999'}"
		}
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

func (p *project) dryRun(objects string) {
	p.t.Helper()
	p.tryKubectl(objects, "apply", "--server-side", "--dry-run=server", "-f", "-").exits(0).says("(server dry run)").omits("Warning")
}

func TestEveryKindOfObjectPassesADryRun(t *testing.T) {
	t.Parallel()
	p := newClusterProject(t)
	must(t, os.CopyFS(p.dir, os.DirFS("testdata/cluster")))
	must(t, os.Rename(p.path("more.yaml"), p.path("compose.override.yaml")))
	p.dryRun(p.run("render").says("kind: Ingress", "kind: NetworkPolicy", "type: LoadBalancer").stdout)
	p.dryRun(p.run("render", "--json", "--show-values").stdout)
}

func TestARenderedStackWorks(t *testing.T) {
	t.Parallel()
	p := newClusterProject(t)
	must(t, os.CopyFS(p.dir, os.DirFS("testdata/cluster")))
	p = p.with("CLASS="+p.offerVolumes(3), "API_KEY=open-up")
	for _, secret := range []string{"db-postgres-password", "cache-redis-password"} {
		p.tryKubectl(rand.Text(), "create", "secret", "generic", secret, "--from-file=password=/dev/stdin").exits(0)
	}
	apply := func(p *project) {
		p.tryKubectl(p.run("render", "--show-values").stdout, "apply", "--server-side", "-f", "-").exits(0)
		p.kubectl("rollout", "status", "deployment", "--timeout=150s")
	}
	apply(p)
	p.kubectl("wait", "--for=condition=Complete", "job", "--all", "--timeout=150s")

	const literal = "$(GREETING) $$"
	for _, c := range [][3]string{
		{"worker", `wget -qO- "$FRONT_URL" http://www/css/main.css`, "the front page\nbody {}"},
		{"front", "wget -qO- http://worker:7000/argument", literal},
		{"worker", "cat /scratch/key", "$$ open-up"},
		{"worker", `cat /scratch/hook; echo " $LITERAL"`, literal + " $(GREETING)"},
		{"worker", "echo $(cat /etc/settings.ini) $(cat /run/secrets/api_token /work/prepared) $(hello)", "mode=calm sesameprepared hello from a script"},
		{"worker", "touch /x || echo $(id -u):$(id -g) $(env | grep -c ^FRONT_)", "1000:2000 1"},
		{"worker", `{ echo "AUTH $CACHE_PASSWORD"; echo QUIT; } | nc $CACHE_HOST $CACHE_PORT | grep -c OK`, "2"},
	} {
		p.awaitInPod(c[0], c[1], c[2])
	}

	// A change replaces the pods that it reaches and no other, and the database finds its data again.
	generations := func() string {
		return p.kubectl("get", "deployments,jobs", "-o=jsonpath={.items[*].metadata.generation}")
	}
	equal(t, "cache, db, front, worker and migrate", generations(), "1 1 1 1 1")
	apply(p.with("MODE=bold"))
	equal(t, "after the change", generations(), "1 2 1 2 1")
	p.awaitInPod("worker", "cat /etc/settings.ini", "mode=bold")
	p.awaitInPod("db", "echo $MODE $(psql -U postgres -Atc 'select id from orders')", "bold 42")
}
