package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// query runs SQL as a client on this machine would, through the URL.
func (p *project) query(url, sql string) result {
	p.t.Helper()
	return p.startCommand(p.command("docker", "run", "--rm", "--network", "host", "--entrypoint", "psql", "postgres", url, "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql)).wait()
}

func (p *project) redis(url string, args ...string) string {
	p.t.Helper()
	return p.other("docker", append([]string{"run", "--rm", "--network", "host", "--entrypoint", "redis-cli", "redis", "--no-auth-warning", "-u", url}, args...)...)
}

func TestBuiltInResources(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
		services:
		  db: {provider: {type: postgres}}
		  cache: {provider: {type: redis, options: {image: redis}}}
		  migrate:
		    image: postgres
		    command: [sh, -c, 'psql "$$DB_URL" -c "create table if not exists t (n int)" -c "insert into t values (1)"']
		    depends_on: [db]
		    tmpfs: [/var/lib/postgresql/data]
		    networks: [back]
		    x-tutti: {job: once}
		  api: {command: [sleep, "600"], x-tutti: {process: true, environment: {DSN: "{{db.url}}", SESSIONS: "{{cache.url}}"}}}
		networks: {back: {}}`)
	p.run("plan").says("create db", "create volume "+p.name+"_db-postgres")
	before := p.environment("api")
	password := before["DB_PASSWORD"]
	if len(password) < 20 || password == before["CACHE_PASSWORD"] {
		t.Fatalf("the passwords are %q and %q", password, before["CACHE_PASSWORD"])
	}

	p.run("up", "-d", "--json").omits(password)
	equal(t, "the URL from before the start", p.variable("api", "DSN"), before["DSN"])
	equal(t, "from its parts", fmt.Sprintf("postgresql://%s:%s@%s:%s/%s", before["DB_USER"], password, before["DB_HOST"], before["DB_PORT"], before["DB_DATABASE"]), before["DB_URL"])
	equal(t, "rows", p.query(before["DSN"], "select count(*) from t").exits(0).stdout, "1\n")
	p.query(strings.Replace(before["DSN"], password, "wrong", 1), "select 1").exits(2).says("authentication failed")
	equal(t, "set", p.redis(before["SESSIONS"], "set", "k", "v"), "OK")
	equal(t, "with no password", p.redis("redis://127.0.0.1:"+before["CACHE_PORT"], "get", "k"), "NOAUTH Authentication required.")
	p.run("exec", "-T", "db", "psql", "-U", "postgres", "-c", "select 1")
	p.run("plan", "--exit-code")
	for _, command := range [][]string{{"ps", "--json"}, {"ps", "--format", "json", "--no-trunc"}, {"history", "--json"}, {"logs"}, {"config"}, {"plan", "--force-recreate"}} {
		p.run(command...).omits(password, before["CACHE_PASSWORD"])
	}

	p.run("down").says("_db-postgres").omits("anonymous")
	p.run("up", "-d")
	equal(t, "the URL after down", p.variable("api", "DSN"), before["DSN"])
	equal(t, "rows after down", p.query(before["DSN"], "select count(*) from t").exits(0).stdout, "1\n")
	equal(t, "the key after down", p.redis(before["SESSIONS"], "get", "k"), "v")

	// The data outlives tutti's state, and stays within reach.
	p.run("down")
	p.run("daemon", "stop")
	must(t, os.RemoveAll(p.home))
	p.run("up", "-d", "db")
	equal(t, "rows with a new password", p.query(p.environment("db")["DB_URL"], "select count(*) from t").exits(0).stdout, "1\n")

	p.run("down", "-v")
	equal(t, "volumes", p.other("docker", "volume", "ls", "-q", "--filter", "name="+p.name), "")
}

const sharedDB = `
	services:
	  db: {provider: {type: postgres, options: {shared: true}}}
	  app:
	    image: postgres
	    init: true
	    command: [sh, -c, 'psql "$$DB_URL" -c "create table if not exists t as select current_user" && echo made && exec sleep 600']
	    x-tutti: {ready: {log: made}}
	    stop_signal: SIGTERM
	    tmpfs: [/var/lib/postgresql/data]
	    depends_on: [db]`

func TestSharedPostgres(t *testing.T) {
	t.Parallel()
	a := newSharingProject(t)
	b := a.sibling()
	a.compose(sharedDB)
	b.compose(sharedDB)
	ups := []*running{a.start("up", "-d"), b.start("up", "-d")}
	ups[0].wait().exits(0)
	ups[1].wait().exits(0)
	servers := a.sharedServers()
	equal(t, "servers", len(servers), 1)
	serverRuns := func() bool { return a.other("docker", "ps", "-q", "--filter", "name="+servers[0]) != "" }

	ofA, ofB := a.environment("db"), b.environment("db")
	equal(t, "the port", ofA["DB_PORT"], ofB["DB_PORT"])
	equal(t, "a's table", a.query(ofA["DB_URL"], "select * from t").exits(0).stdout, ofA["DB_USER"]+"\n")
	for _, database := range []string{ofB["DB_DATABASE"], "postgres"} {
		a.query(strings.TrimSuffix(ofA["DB_URL"], ofA["DB_DATABASE"])+database, "select 1").exits(2).says("permission denied")
	}
	a.query(ofA["DB_URL"], `set role "`+ofB["DB_USER"]+`"`).exits(1).says("permission denied")
	a.run("plan", "--exit-code")
	a.try("-p", servers[0], "down").exits(2).says(a.name, b.name, "--yes")

	a.query(ofA["DB_URL"], "insert into t values ('kept')").exits(0)
	a.run("down", "-v", "--dry-run").says("- remove resource db: its data on the shared server " + servers[0]).omits("remove stack")
	a.run("down").says("Kept the data of db")
	equal(t, "the server runs for its other user", serverRuns(), true)
	b.run("stop", "--dry-run").says("stop stack " + servers[0])
	b.run("stop")
	equal(t, "it runs when that is stopped", serverRuns(), false)
	b.run("start")
	b.query(ofB["DB_URL"], "insert into t values ('kept')").exits(0)
	b.run("down")
	equal(t, "it runs when that is down", serverRuns(), false)

	// Dropping one database needs the server for a moment, and touches no other.
	b.run("down", "-v")
	equal(t, "it runs after down -v", serverRuns(), false)
	a.run("up", "-d")
	equal(t, "a's rows", a.query(ofA["DB_URL"], "select count(*) from t").exits(0).stdout, "2\n")
	a.query(ofA["DB_URL"], "select datname from pg_database union select rolname from pg_roles").exits(0).omits(ofB["DB_DATABASE"])

	a.other("docker", "kill", servers[0]+"-postgres-1")
	a.awaitState("db", "failed")
	a.run("why").says("its shared server " + servers[0])
	a.run("up", "-d")
	a.query(ofA["DB_URL"], "select 1").exits(0)
}

func TestDataThatSomeoneElseHoldsKeepsItsPassword(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose("services: {cache: {provider: {type: redis}}}")
	p.run("up", "-d")
	password := p.environment("cache")["CACHE_PASSWORD"]
	outsider := p.other("docker", "create", "-v", p.name+"_cache-redis:/data", "busybox")
	p.run("down", "-v").says("stays")
	equal(t, "the password of the data that stayed", p.environment("cache")["CACHE_PASSWORD"], password)
	p.other("docker", "rm", outsider)
	p.run("down", "-v")
	equal(t, "it goes with the data", p.environment("cache")["CACHE_PASSWORD"] != password, true)
}

func TestDataOfTwoStacksThatAskToShareARedisIsApart(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	other := p.sibling()
	const file = `services: {cache: {provider: {type: redis, options: {shared: true}}}}`
	p.compose(file)
	other.compose(file)
	p.run("up", "-d").says("a server of its own")
	other.run("up", "-d")
	own, others := p.environment("cache"), other.environment("cache")
	p.redis(own["CACHE_URL"], "set", "k", "own")
	other.cache("flushall")
	other.cache("config", "set", "maxmemory", "1")
	equal(t, "its key", p.cache("get", "k"), "own")
	equal(t, "its setting", p.cache("config", "get", "maxmemory"), "maxmemory\n0")
	equal(t, "with the other's password", p.redis("redis://127.0.0.1:"+own["CACHE_PORT"], "auth", others["CACHE_PASSWORD"])[:9], "WRONGPASS")

	p.start("exec", "-T", "cache", "redis-cli", "subscribe", "news").awaitOutput("news")
	equal(t, "those who hear the other", other.cache("publish", "news", "x"), "0")
	equal(t, "those who hear its own", p.cache("publish", "news", "x"), "1")
}

// cache runs a command in the Redis of that name.
func (p *project) cache(args ...string) string {
	p.t.Helper()
	return strings.TrimSpace(p.run(append([]string{"exec", "-T", "cache", "redis-cli"}, args...)...).stdout)
}

func TestDataOfRedisOutlastsRestartsWithAnyPassword(t *testing.T) {
	t.Parallel()
	const password = ` it's "a" \x41 #$(x) é`
	for _, image := range []string{"redis:7", "redis:8"} {
		t.Run(image, func(t *testing.T) {
			t.Parallel()
			p := newDockerProject(t).with("PASSWORD=" + password)
			p.compose(`services: {cache: {provider: {type: redis, options: {image: "` + image + `"}}, read_only: true, environment: {REDISCLI_AUTH: $PASSWORD}}}`)
			p.run("up", "-d")
			equal(t, "set", p.redis("redis://127.0.0.1:"+p.environment("cache")["CACHE_PORT"], "--pass", password, "set", "k", "v"), "OK")
			p.run("restart")
			p.cache("save")
			p.cache("append", "k", "w") // which only the append-only file has
			p.run("kill")
			p.run("start")
			equal(t, "the key", p.cache("get", "k"), "vw")
			p.run("exec", "-T", "cache", "cat", "/proc/1/status").says("Uid:\t999")
		})
	}
}

func TestAPlainServerBecomesAResource(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	const file = `
		services:
		  db: {%s, environment: {POSTGRES_USER: app, POSTGRES_DB: shop, %s}, volumes: ["data:/var/lib/postgresql/data"]}
		  cache: {provider: {type: redis}, command: redis-server --maxmemory 64mb}
		volumes: {data: {}}`
	p.compose(fmt.Sprintf(file, "image: postgres, healthcheck: {test: pg_isready}", "POSTGRES_PASSWORD: mine"))
	p.run("up", "-d")
	p.run("exec", "-T", "db", "psql", "-U", "app", "shop", "-c", "create table t as select 7")
	equal(t, "the option", p.redis(p.environment("cache")["CACHE_URL"], "config", "get", "maxmemory"), "maxmemory\n67108864")

	for _, password := range []string{"", `POSTGRES_PASSWORD: "it's/new"`} {
		p.compose(fmt.Sprintf(file, "provider: {type: postgres}", password))
		p.run("up", "-d")
		equal(t, "the data", p.query(p.environment("db")["DB_URL"], "select * from t").exits(0).stdout, "7\n")
	}
	p.write("compose.yaml", strings.Replace(p.read("compose.yaml"), "POSTGRES_DB: shop", "POSTGRES_DB: Other's", 1))
	p.run("up", "-d")
	equal(t, "another database", p.query(p.environment("db")["DB_URL"], "select current_database()").exits(0).stdout, "Other's\n")
	equal(t, "the file's password", p.environment("db")["DB_PASSWORD"], "it's/new")
	p.compose(fmt.Sprintf(file, "provider: {type: postgres}", "PGDATA: /var/lib/postgresql/other"))
	p.try("up", "-d").exits(2).says("the data would be lost")
}
