package e2e

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

type checkKind string

const (
	noCheck      checkKind = "none"
	rightCheck   checkKind = "right"
	wrongCheck   checkKind = "wrong"
	missingCheck checkKind = "missing program"
)

type rollbackKind string

const (
	noRollback     rollbackKind = "none"
	rollbackInFile rollbackKind = "failure_action"
	rollbackByFlag rollbackKind = "flag"
)

// serverBehaviour is what the variables of testdata/unsteady say.
type serverBehaviour struct {
	Start             time.Duration
	Busy, ListenEarly bool
	Crashes           bool
	CrashAfter        time.Duration
	CrashCode         int
	// CrashRuns is how many runs crash. With 0, all do.
	CrashRuns int
}

func (b serverBehaviour) variables(version string) []string {
	variables := []string{"VERSION=" + version, fmt.Sprint("START=", b.Start), fmt.Sprint("BUSY=", b.Busy), fmt.Sprint("LISTEN_EARLY=", b.ListenEarly)}
	if b.Crashes {
		variables = append(variables, fmt.Sprint("CRASH_AFTER=", b.CrashAfter), fmt.Sprint("CRASH_CODE=", b.CrashCode), fmt.Sprint("CRASH_RUNS=", b.CrashRuns))
	}
	return variables
}

// readinessStack is one trial: a service of the unsteady server, and how it is deployed.
type readinessStack struct {
	serverBehaviour
	Check                 checkKind
	Interval, StartPeriod time.Duration
	// Without Nginx in front the service has `ports`. With it, Expose says whether the service declares its port.
	Nginx, Expose  bool
	Replicas       int
	Restart, Order string
	Monitor        time.Duration
	Rollback       rollbackKind
	// Update is set when a sound version runs first.
	Update bool
	// PlainUp is set when tutti's `up -d` is tried too, without --wait.
	PlainUp bool
}

const checkRetries = 3

func (s readinessStack) brokenCheck() bool { return s.Check == wrongCheck || s.Check == missingCheck }

func (s readinessStack) hasUpdateConfig() bool {
	return s.Order != "" || s.Monitor > 0 || s.Rollback == rollbackInFile
}

// sound returns the version that an update replaces.
func (s readinessStack) sound() readinessStack {
	s.serverBehaviour = serverBehaviour{}
	if s.brokenCheck() {
		s.Check = rightCheck
	}
	return s
}

// nginxSite looks `api` up once, as most sites do. /replica lets the client reach one container by its address.
// A connection to an address that has gone would otherwise hang for a minute.
const nginxSite = `server {
  listen 80;
  proxy_connect_timeout 3s;
  location / { proxy_pass http://api:8080; }
  location /replica { proxy_pass http://$arg_address:8080/; }
}
`

// file returns a plain Compose file. The label lets the client find the replicas without asking either tool.
func (s readinessStack) file(project, version string, port int) string {
	var file strings.Builder
	line := func(wanted bool, format string, args ...any) {
		if wanted {
			fmt.Fprintf(&file, format+"\n", args...)
		}
	}
	line(true, "services:\n  api:\n    image: busybox\n    command: [/unsteady]")
	line(true, "    volumes: [%q]", filepath.Join(binDir, "unsteady")+":/unsteady:ro")
	line(true, "    labels: {replica-of: %s}", project)
	line(true, "    environment: [%s]", strings.Join(s.variables(version), ", "))
	line(s.Restart != "", "    restart: %q", s.Restart)
	line(s.Nginx && s.Expose, "    expose: [8080]")
	// Two containers cannot hold one port of the host.
	sharesPort := s.Replicas > 1 || s.Order == "start-first"
	line(!s.Nginx && sharesPort, `    ports: ["127.0.0.1::8080"]`)
	line(!s.Nginx && !sharesPort, `    ports: ["127.0.0.1:%d:8080"]`, port)

	condition := "service_started"
	if s.Check != noCheck {
		condition = "service_healthy"
		line(true, "    healthcheck:\n      interval: %v\n      retries: %d", s.Interval, checkRetries)
		line(s.StartPeriod > 0, "      start_period: %v", s.StartPeriod)
		line(s.Check == rightCheck, `      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:8080/"]`)
		line(s.Check == wrongCheck, `      test: [CMD, wget, -qO/dev/null, "http://127.0.0.1:8080/helthz"]`)
		line(s.Check == missingCheck, `      test: [CMD, curl, -f, "http://127.0.0.1:8080/"]`)
	}

	line(true, "    deploy:\n      replicas: %d", s.Replicas)
	line(s.hasUpdateConfig(), "      update_config:\n        order: %s", cmp.Or(s.Order, "stop-first"))
	line(s.Monitor > 0, "        monitor: %v", s.Monitor)
	line(s.Rollback == rollbackInFile, "        failure_action: rollback")

	line(s.Nginx, `  front:
    image: nginx
    restart: unless-stopped
    ports: ["127.0.0.1:%d:80"]
    volumes: ["./site.conf:/etc/nginx/conf.d/default.conf:ro"]
    depends_on: {api: {condition: %s}}`, port, condition)
	return file.String()
}
