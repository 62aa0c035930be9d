package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// timeout bounds every wait. It is only ever used up by a test that fails.
const timeout = 3 * time.Minute

// project is a folder with a Compose file, a state folder of its own, and a name that no other test has.
type project struct {
	t               *testing.T
	name, dir, home string
	// env is added to the environment of every command.
	env []string
	// containers is set when services written with `<<: *base` run as containers.
	containers bool
}

// newProject returns a project for host processes. It cannot reach any Docker engine.
func newProject(t *testing.T) *project {
	t.Helper()
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	p := &project{t: t, name: "t" + strings.ToLower(rand.Text()[:9]), home: filepath.Join(root, "home")}
	p.dir = filepath.Join(root, p.name)
	must(t, os.Mkdir(p.dir, 0o755))
	p.env = []string{"DOCKER_HOST=unix://" + filepath.Join(root, "no-docker.sock"), "DOCKER_CONTEXT="}
	t.Cleanup(func() {
		elsewhere := *p // where the file, which a test may have broken, is not in the way
		elsewhere.dir = root
		elsewhere.try("-p", p.name, "down", "-v", "--yes", "-t", "0", "--rmi", "local")
		p.try("daemon", "stop")
		p.checkBackground(root)
	})
	return p
}

// newDockerProject returns a project that uses the machine's engine.
func newDockerProject(t *testing.T) *project {
	t.Helper()
	needDocker(t)
	p := newProject(t)
	p.env, p.containers = nil, true
	return p
}

// forBothKinds runs a test in parallel once with host processes and once with containers.
func forBothKinds(t *testing.T, test func(t *testing.T, p *project)) {
	t.Helper()
	t.Parallel()
	t.Run("process", func(t *testing.T) {
		t.Parallel()
		test(t, newProject(t))
	})
	t.Run("container", func(t *testing.T) {
		t.Parallel()
		test(t, newDockerProject(t))
	})
}

// checkBackground fails the test if one of tutti's processes raced or panicked.
func (p *project) checkBackground(root string) {
	races, _ := filepath.Glob(filepath.Join(root, "race.*"))
	logs, _ := filepath.Glob(filepath.Join(p.home, "stacks", "*", "*.log"))
	for _, path := range slices.Concat(races, logs, []string{filepath.Join(p.home, "daemon.log")}) {
		data, _ := os.ReadFile(path)
		if bytes.Contains(data, []byte("DATA RACE")) || bytes.Contains(data, []byte("panic")) || bytes.Contains(data, []byte("fatal error")) {
			p.t.Errorf("%s:\n%s", path, data)
		} else if p.t.Failed() && len(data) > 0 {
			p.t.Logf("%s:\n%s", path, data)
		}
	}
}

// compose writes compose.yaml. A service with `<<: *base` and `x-tutti: {process: $HOST}` is of the project's
// kind: either way it runs in the project's folder, and $SERVER is the test server. Tabs that indent the text in
// the Go source are dropped.
func (p *project) compose(yaml string) {
	p.t.Helper()
	base := "x-base: &base {}\n"
	if p.containers {
		base = fmt.Sprintf("x-base: &base {image: busybox, init: true, user: '%d', working_dir: %q, volumes: [%q, %q]}\n",
			os.Getuid(), p.dir, p.dir+":"+p.dir, binDir+":"+binDir+":ro")
	}
	p.write("compose.yaml", base+regexp.MustCompile(`(?m)^\t+`).ReplaceAllString(yaml, ""))
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

// write replaces a file in one step.
func (p *project) write(name, content string) {
	p.t.Helper()
	must(p.t, os.MkdirAll(filepath.Dir(p.path(name)), 0o755))
	draft := filepath.Join(filepath.Dir(p.dir), "draft-"+rand.Text())
	must(p.t, os.WriteFile(draft, []byte(content), 0o755))
	must(p.t, os.Rename(draft, p.path(name)))
}

// read returns a file's content, or "" if it is not there.
func (p *project) read(name string) string {
	data, _ := os.ReadFile(p.path(name))
	return string(data)
}

// with returns the project with more variables, as KEY=VALUE.
func (p *project) with(env ...string) *project {
	changed := *p
	changed.env = slices.Concat(p.env, env)
	return &changed
}

// command prepares a program to run in the project's folder and environment.
func (p *project) command(program string, args ...string) *exec.Cmd {
	server := filepath.Join(binDir, "server")
	if p.containers {
		server += "-linux"
	}
	if program == "tutti" {
		program = tuttiFor(p.t)
	}
	command := exec.Command(program, args...)
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "COMPOSE_") || strings.HasPrefix(entry, "NO_COLOR=")
	})
	command.Dir, command.WaitDelay = p.dir, 10*time.Second
	command.Env = slices.Concat(inherited, []string{
		"TUTTI_HOME=" + p.home, "PWD=" + p.dir, "HOST=" + strconv.FormatBool(!p.containers), "SERVER=" + server,
		"GORACE=atexit_sleep_ms=0 log_path=" + filepath.Join(filepath.Dir(p.home), "race"),
	}, p.env)
	return command
}

// running is a program that has been started.
type running struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr syncBuffer
	done           chan struct{}
}

func (p *project) startCommand(command *exec.Cmd) *running {
	p.t.Helper()
	r := &running{Cmd: command, t: p.t, done: make(chan struct{})}
	if command.Stdout == nil {
		command.Stdout = &r.stdout
	}
	if command.Stderr == nil {
		command.Stderr = &r.stderr
	}
	must(p.t, command.Start())
	go func() {
		defer close(r.done)
		_ = command.Wait() // the exit code says it all
	}()
	p.t.Cleanup(func() {
		_ = command.Process.Kill() // most have ended by now
		<-r.done
	})
	return r
}

// start starts tutti and returns at once.
func (p *project) start(args ...string) *running {
	p.t.Helper()
	return p.startCommand(p.command("tutti", args...))
}

// awaitOutput waits until either stream holds a text.
func (r *running) awaitOutput(want string) {
	r.t.Helper()
	eventually(r.t, func() error {
		if output := r.stdout.String() + r.stderr.String(); !strings.Contains(output, want) {
			return fmt.Errorf("%v has not printed %q:\n%s", r.Args, want, output)
		}
		return nil
	})
}

// result is how a program ended.
type result struct {
	t              *testing.T
	args           []string
	code           int
	stdout, stderr string
}

func (r *running) wait() result {
	r.t.Helper()
	select {
	case <-r.done:
	case <-time.After(timeout):
		r.t.Fatalf("%v did not end:\n%s%s", r.Args, r.stdout.String(), r.stderr.String())
	}
	return result{r.t, r.Args, r.ProcessState.ExitCode(), r.stdout.String(), r.stderr.String()}
}

// try runs tutti to its end, whatever its exit code.
func (p *project) try(args ...string) result {
	p.t.Helper()
	return p.start(args...).wait()
}

// run runs tutti, which must succeed.
func (p *project) run(args ...string) result {
	p.t.Helper()
	return p.try(args...).exits(0)
}

// other runs another program, which must succeed, and returns its trimmed output.
func (p *project) other(program string, args ...string) string {
	p.t.Helper()
	return strings.TrimSpace(p.startCommand(p.command(program, args...)).wait().exits(0).stdout)
}

func (r result) String() string {
	const most = 4000
	return fmt.Sprintf("%v exited %d\n--- stdout\n%s--- stderr\n%s", r.args, r.code, r.stdout[:min(len(r.stdout), most)], r.stderr[max(0, len(r.stderr)-most):])
}

func (r result) exits(code int) result {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("want exit code %d: %s", code, r)
	}
	return r
}

// says checks that each text is on one of the two streams.
func (r result) says(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			r.t.Fatalf("want %q: %s", text, r)
		}
	}
	return r
}

// omits checks that no text is on either stream.
func (r result) omits(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.stdout+r.stderr, text) {
			r.t.Fatalf("do not want %q: %s", text, r)
		}
	}
	return r
}

func decode[T any](r result) (value T) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.stdout), &value); err != nil {
		r.t.Fatalf("%v: %s", err, r)
	}
	return value
}

// These types spell out the published JSON on their own, so that a change to it fails here.
type (
	status struct {
		Stack    string
		Revision int
		OK       bool
		Services []serviceStatus
	}
	serviceStatus struct {
		Name, State, Reason string
		Endpoints           map[string]struct {
			URL, Host string
			Port      int
		}
		Names     []string
		Instances []instanceStatus
	}
	instanceStatus struct {
		ID, Name, State      string
		PID, Restarts, Index int
	}
)

func (p *project) status() status {
	p.t.Helper()
	return decode[status](p.run("ps", "--json"))
}

// service returns the zero value for one that `ps` does not list.
func (p *project) service(name string) serviceStatus {
	p.t.Helper()
	for _, service := range p.status().Services {
		if service.Name == name {
			return service
		}
	}
	return serviceStatus{}
}

// instance returns a service's only instance.
func (p *project) instance(service string) instanceStatus {
	p.t.Helper()
	instances := p.service(service).Instances
	if len(instances) != 1 {
		p.t.Fatalf("%s has the instances %+v, want one", service, instances)
	}
	return instances[0]
}

func (p *project) awaitState(name, state string) (service serviceStatus) {
	p.t.Helper()
	eventually(p.t, func() error {
		if service = p.service(name); service.State != state {
			return fmt.Errorf("%s is %+v, want %s", name, service, state)
		}
		return nil
	})
	return service
}

// awaitFile waits for a file that a service writes, and returns its trimmed content.
func (p *project) awaitFile(name string) (content string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if content = strings.TrimSpace(p.read(name)); content == "" {
			return errors.New(name + " is missing or empty")
		}
		return nil
	})
	return content
}

func (p *project) daemonPID() int {
	p.t.Helper()
	return decode[struct{ PID int }](p.run("daemon", "status", "--json")).PID
}

// awaitDaemon waits for one that the test has started itself, and returns its process id.
func (p *project) awaitDaemon() (pid int) {
	p.t.Helper()
	eventually(p.t, func() error {
		if pid = p.daemonPID(); pid == 0 {
			return errors.New("no daemon runs")
		}
		return nil
	})
	return pid
}

// eventually waits until a condition holds. It asks ever less often, since most conditions start a program.
func eventually(t testing.TB, condition func() error) {
	t.Helper()
	for began := time.Now(); ; {
		err := condition()
		if err == nil {
			return
		}
		if time.Since(began) > timeout {
			t.Fatal(err)
		}
		time.Sleep(min(5*time.Millisecond+time.Since(began)/3, time.Second))
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

var lastPort atomic.Int32

// freePort returns a port that no other test gets, outside the ranges that tutti and the system pick from.
func freePort(t *testing.T) int {
	t.Helper()
	const first, count = 10000, 2000 // the ports of local names begin right after
	for range count {
		port := first + (os.Getpid()*100+int(lastPort.Add(1)))%count
		if listener, err := net.Listen("tcp", ":"+strconv.Itoa(port)); err == nil {
			must(t, listener.Close())
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (p *project) exists(name string) bool {
	_, err := os.Stat(p.path(name))
	return err == nil
}
