package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tutti/internal/resource"
)

// sql runs statements in a service's own Postgres. It goes by name and not by loopback, so it needs the password.
func (p *project) sql(service, statements string) string {
	p.t.Helper()
	const psql = `PGPASSWORD=$POSTGRES_PASSWORD psql -h "$(hostname)" -U "${POSTGRES_USER:-postgres}" -XAtq -v ON_ERROR_STOP=1 -c "$0"`
	return strings.TrimSpace(p.run("exec", "-T", service, "sh", "-c", psql, statements).stdout)
}

// note adds a letter to what a service's Postgres or Redis holds, and returns all that it holds then.
func (p *project) note(service, letter string) string {
	p.t.Helper()
	if strings.HasPrefix(service, "db") {
		return p.sql(service, "create table if not exists notes (n serial, letter text); insert into notes (letter) values ('"+letter+"'); select string_agg(letter, '' order by n) from notes")
	}
	return strings.TrimSpace(p.run("exec", "-T", service, "sh", "-c", `redis-cli append notes "$0" >/dev/null && redis-cli get notes`, letter).stdout)
}

// noteAll adds the last letter of want to each service, which must then hold all of it.
func (p *project) noteAll(when, want string, services ...string) {
	p.t.Helper()
	for _, service := range services {
		equal(p.t, service+" "+when, p.note(service, want[len(want)-1:]), want)
	}
}

func TestDataFollowsAPlainServerThatBecomesAResource(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	services := []string{"named", "anonymous", "unmounted", "stopped", "db", "db-home"}
	p.compose(`
		services:
		  named: {image: redis, volumes: ["keys:/data"]}
		  anonymous: {image: "redis:7"}
		  unmounted: {image: "redis:8", command: --requirepass mine, environment: {REDISCLI_AUTH: mine}}
		  stopped: {image: redis}
		  db: {image: "postgres:17", environment: {POSTGRES_PASSWORD: mine}, healthcheck: {test: pg_isready -h 127.0.0.1}}
		  db-home: {extends: db, volumes: ["home:/var/lib/postgresql"]}
		volumes: {keys: {}, home: {}}`)
	p.run("up", "-d")
	p.noteAll("at first", "a", services...)
	p.write("plain.yaml", p.read("compose.yaml"))
	p.run("stop", "stopped")
	p.compose(`
		services:
		  named: {provider: {type: redis}, volumes: ["keys:/data"]}
		  anonymous: {provider: {type: redis}}
		  unmounted: {provider: {type: redis}}
		  stopped: {provider: {type: redis}}
		  db: {provider: {type: postgres}}
		  db-home: {provider: {type: postgres}, volumes: ["home:/var/lib/postgresql"]}
		volumes: {keys: {}, home: {}}`)
	p.run("up", "-d").omits("left behind")
	p.noteAll("as a resource", "ab", services...)
	equal(t, "the version of Redis", p.variable("anonymous", "REDIS_VERSION")[:2], "7.")
	p.run("plan", "--exit-code")
	p.run("rollback")
	p.noteAll("after a rollback", "abc", services...)
	p.run("rollback")
	p.noteAll("as a resource again", "abcd", services...)

	anonymous := p.other("docker", "inspect", "-f", "{{range .Mounts}}{{.Name}}{{end}}", p.name+"-anonymous-1")
	p.run("down").omits("left behind")
	p.run("up", "-d")
	p.noteAll("after down", "abcde", services...)
	equal(t, "where the data is by now", p.sql("db-home", "show data_directory"), "/var/lib/postgresql/17/docker")
	p.run("rollback", "1")
	p.noteAll("as a plain service once it has moved", "abcdef", "db-home")
	p.run("-f", "plain.yaml", "up", "-d", "--force-recreate", "db-home")
	p.noteAll("from the plain file", "abcdefg", "db-home")
	p.run("up", "-d")
	p.run("down")
	p.run("down", "-v")
	equal(t, "volumes after -v", p.other("docker", "volume", "ls", "-q", "--filter", "name="+anonymous, "--filter", "name="+p.name), "")
}

const postgresMounts = `
	services:
	  db17: {provider: {type: postgres, options: {image: "postgres:17"}}, volumes: ["va:/var/lib/postgresql"]}
	  db18: {provider: {type: postgres}, volumes: ["vb:/var/lib/postgresql"]}
	  db18-data: {provider: {type: postgres}, volumes: ["vc:/var/lib/postgresql/data"]}`

func TestDataOfPostgresIsOnTheVolumeThatTheFileMounts(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	unnumbered := p.name + "-database"
	p.other("docker", "tag", "postgres:17", unnumbered)
	t.Cleanup(func() {
		p.removeStack(p.name)
		p.other("docker", "rmi", unnumbered)
	})
	p.compose(postgresMounts + `
		  db-own: {provider: {type: postgres, options: {image: ` + unnumbered + `}}, volumes: ["vd:/var/lib/postgresql"]}
		volumes: {va: {}, vb: {}, vc: {}, vd: {}}`)
	services := []string{"db17", "db18", "db18-data", "db-own"}
	p.run("up", "-d")
	p.noteAll("at first", "a", services...)
	p.run("plan", "--exit-code")
	equal(t, "the default version", p.variable("db18", "PG_MAJOR"), "18")

	// With the state folder gone and no version in the file, only the data can tell which it needs.
	p.run("rm", "--stop", "--force", "-v")
	p.run("daemon", "stop")
	must(t, os.RemoveAll(p.home))
	p.write("compose.yaml", strings.Replace(p.read("compose.yaml"), `, options: {image: "postgres:17"}`, "", 1))
	p.run("up", "-d").says("its data is of version 17")
	p.noteAll("in new containers", "ab", services...)
	p.run("plan", "--exit-code")
}

// The lab's untagged postgres is 17, and so not the version that new data gets.
func TestDataOfTheLastReleasesResourcesOutlastsAnUpgrade(t *testing.T) {
	t.Parallel()
	p, old := newSharingProject(t), lastRelease(t)
	neighbour := p.sibling()
	const shared = "\n  sessions: {provider: {type: redis, options: {shared: true}}}"
	p.compose(`
		services:
		  db: {provider: {type: postgres}, volumes: ["home:/var/lib/postgresql"]}
		  db-shared: {provider: {type: postgres, options: {shared: true}}}
		  cache: {provider: {type: redis}}
		  files: {provider: {type: bucket}}
		volumes: {home: {}}`)
	neighbour.compose("services:" + shared + "\n  app: {<<: *base, command: [sleep, '600'], depends_on: [sessions]}")
	p.other(old, "up", "-d")
	neighbour.other(old, "up", "-d")
	sessions := func() string { return neighbour.environment("sessions")["SESSIONS_URL"] }
	before := decode[map[string]string](result{t: t, stdout: neighbour.other(old, "env", "sessions", "--json")})["SESSIONS_URL"]
	p.redis(before, "eval", `redis.call('set', 'binary', '\0\r\n\255', 'ex', 9000) for n = 1, 12000 do redis.call('set', n, n) end`, "0")
	containers := func() string { return p.other("docker", "ps", "-q", "--filter", "name="+p.name) }
	running := containers()

	p.run("plan", "--exit-code")
	p.run("up", "-d")
	equal(t, "the containers after the upgrade", containers(), running)
	p.noteAll("after the upgrade", "a", "db", "cache")
	url := p.environment("db-shared")["DB_SHARED_URL"]
	p.query(url, "create table t as select 7").exits(0)
	p.run("down")
	p.run("up", "-d")
	p.noteAll("after down", "ab", "db", "cache")
	equal(t, "the shared database and its version", p.query(url, "select *, left(current_setting('server_version'), 2) from t").exits(0).stdout, "7|17\n")
	equal(t, "where the data is by now", p.sql("db", "show data_directory"), "/var/lib/postgresql/17/docker")
	p.run("up", "-d", "--pull", "always")
	p.noteAll("after a pull", "abc", "db", "cache")
	equal(t, "the image after a pull", strings.HasSuffix(p.other("docker", "inspect", "-f", "{{.Config.Image}}", p.name+"-db-1"), "postgres:17"), true)

	neighbour.run("up", "-d").omits("not moved")
	const check = `return {redis.call('dbsize'), tostring(redis.call('get', 'binary') == '\0\r\n\255' and redis.call('ttl', 'binary') > 8000)}`
	equal(t, "the keys from the shared Redis", p.redis(sessions(), "eval", check, "0"), "12001\ntrue")
	p.redis(sessions(), "del", "1")
	neighbour.run("rollback")
	neighbour.run("up", "-d", "--force-recreate")
	equal(t, "they are copied once", p.redis(sessions(), "dbsize"), "12000")
}

func TestDataKeepsItsPasswordsUnderAnotherStateFolder(t *testing.T) {
	t.Parallel()
	p := newSharingProject(t)
	second := *p
	second.home = filepath.Join(filepath.Dir(p.home), "second")
	t.Cleanup(func() {
		second.removeStack(p.name)
		second.try("daemon", "stop")
	})
	const file = `
		services:
		  db: {provider: {type: postgres}}
		  cache: {provider: {type: redis}}
		  files: {provider: {type: bucket}}
		  %s
		  app: {image: postgres, init: true, command: [sleep, "600"], stop_signal: SIGTERM, tmpfs: [/var/lib/postgresql/data], depends_on: [db, cache, files %s]}`
	p.compose(fmt.Sprintf(file, "", ""))
	containers := func() string {
		return p.other("docker", "ps", "-q", "--filter", "name="+p.name+"-(db|cache|files|app)-1")
	}
	p.run("up", "-d")
	running := containers()
	second.run("up", "-d")
	equal(t, "the containers after the second's up", containers(), running)

	p.compose(fmt.Sprintf(file, "shared: {provider: {type: postgres, options: {shared: true}}}", ", shared"))
	p.run("up", "-d")
	running = containers()
	second.try("up", "-d").exits(2).says("TUTTI_HOME=" + p.home)

	p.run("daemon", "stop")
	must(t, os.RemoveAll(p.home))
	p.run("up", "-d")
	equal(t, "the containers after the first was lost", containers(), running)
	const grpc = `(printf 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n'; sleep 0.5) | nc -w 1 files 18333 | wc -c`
	equal(t, "what the bucket's port without a key answers", p.run("exec", "-T", "app", "sh", "-c", grpc).stdout, "0\n")
	p.run("exec", "-T", "app", "sh", "-c", `psql "$DB_URL" -c 'select 1' && psql "$SHARED_URL" -c 'select 1'`)
}

func TestDataOfBuiltInAppsTakesNewAnswersOrRefusesThem(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	database, cache := p.installed(p.name+"-db"), p.installed(p.name+"-cache")
	install := func(app, instance, answer string) result {
		return p.try("install", app, "--name", instance, "--set", answer)
	}
	install("postgres", p.name+"-db", "VERSION=17").exits(0)
	database.sql("postgres", "create table t as select 7")
	install("postgres", p.name+"-db", `PASSWORD=it's "new"`).exits(0)
	equal(t, "with the new password", database.variable("postgres", "POSTGRES_PASSWORD")+database.sql("postgres", "select * from t"), `it's "new"7`)
	database.run("rollback")
	equal(t, "with the old password", database.sql("postgres", "select * from t"), "7")
	install("postgres", p.name+"-db", "USER=other").exits(2).says("POSTGRES_USER", "would not take effect")
	equal(t, "the refused answer", p.answers(p.name + "-db")["USER"], "")
	install("postgres", p.name+"-db", "VERSION=latest").exits(0)
	equal(t, "the version", database.variable("postgres", "PG_MAJOR"), "17")

	install("redis", p.name+"-cache", "PERSIST=no").exits(0)
	cache.noteAll("with no log", "a", "redis")
	install("redis", p.name+"-cache", "PERSIST=yes").exits(0)
	cache.noteAll("with a log", "ab", "redis")
}

// A pod with `pid: host` sees its node's processes, as this server sees its neighbour.
func TestRescueSignalsOnlyTheServersOwnProcesses(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	p.compose(`
	services:
	  db: {image: "postgres:17", environment: {POSTGRES_PASSWORD: mine}, healthcheck: {test: pg_isready -h 127.0.0.1}, volumes: ["home:/var/lib/postgresql"]}
	  neighbour: {image: busybox, command: sleep 3600, pid: "service:db", depends_on: [db]}
	volumes: {home: {}}`)
	p.run("up", "-d")
	p.run(append([]string{"exec", "-T", "db"}, resource.RescueData.Command...)...)
	p.start("logs", "-f", "db").awaitOutput("terminated by signal 9")
	p.run("exec", "-T", "neighbour", "sh", "-c", `grep State $(grep -ls 'Name:.sleep' /proc/[0-9]*/status) </dev/null`).says("sleeping")
	p.run("exec", "-T", "db", "cat", "/var/lib/postgresql/17/docker/PG_VERSION").says("17")
}
