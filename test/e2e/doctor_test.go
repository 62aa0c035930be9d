package e2e

import (
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// forDoctor hides the machine's own kubeconfig, tools and settings. Only the project's bin is on the path.
func (p *project) forDoctor() *project {
	return p.with("HOME="+p.dir, "PATH="+p.path("bin"), "KUBECONFIG="+p.path("kubeconfig"), "KUBERNETES_SERVICE_HOST=", "DOCKER_CONFIG=", "XDG_CONFIG_HOME=")
}

func (p *project) writeKubeconfig(server string) {
	p.write("kubeconfig", fmt.Sprintf("{current-context: own, contexts: [{name: own, context: {cluster: own}}], clusters: [{name: own, cluster: {server: %q}}]}", server))
}

// diagnosis has a line "area subject level: detail => hint" for each finding.
type diagnosis struct {
	result
	lines []string
}

// doctor also checks what holds of every report.
func (p *project) doctor(args ...string) diagnosis {
	p.t.Helper()
	d := diagnosis{result: p.try(append([]string{"doctor", "--json", "--timeout", timeout.String()}, args...)...)}
	report := decode[struct {
		OK       bool
		Findings []struct {
			Area, Subject, Level, Detail string
			Hint                         string `json:"cure"`
		}
	}](d.result)
	code := 0
	for _, f := range report.Findings {
		line := fmt.Sprintf("%s %s %s: %s => %s", f.Area, f.Subject, f.Level, f.Detail, f.Hint)
		equal(p.t, "a hint in "+line, f.Hint != "", f.Level != "ok")
		if d.lines = append(d.lines, line); f.Level == "problem" {
			code = 1
		}
	}
	equal(p.t, "ok", report.OK, code == 0)
	d.exits(code)
	return d
}

func (d diagnosis) finds(start string, texts ...string) diagnosis {
	d.t.Helper()
next:
	for _, line := range d.lines {
		for _, text := range texts {
			if !strings.Contains(line, text) {
				continue next
			}
		}
		if strings.HasPrefix(line, start+":") {
			return d
		}
	}
	d.t.Fatalf("want %s with %q in:\n%s", start, texts, strings.Join(d.lines, "\n"))
	return d
}

// stateDigest changes with any file of the state folder.
func (p *project) stateDigest() (all string) {
	p.t.Helper()
	must(p.t, filepath.WalkDir(p.home, func(path string, entry fs.DirEntry, err error) error {
		if all += path + "\n"; err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			all += fmt.Sprintf("%x\n", sha256.Sum256(data))
		}
		return err
	}))
	return all
}

func TestDoctorFindsNothingWrongWithoutAClusterOrTools(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t).with("DOCKER_HOST=unix://" + needEngineSocket(t))
	bare := p.forDoctor()
	bare.doctor().finds("engine docker ok", "API 1.").finds("cluster kubernetes note").finds("tools helm note", "install Helm").finds("state folder ok").exits(0)
	_, err := os.Stat(p.home)
	equal(t, "the state folder is still absent", os.IsNotExist(err), true)

	p.writeKubeconfig(fmt.Sprint("https://127.0.0.1:", freePort(t)))
	bare.doctor().finds("cluster kubernetes warning", "refused").exits(0)
	bare.try("doctor", "--timeout", timeout.String(), "--target", "kubernetes").exits(1).says("✗ kubernetes: cannot reach", "Hint: start the cluster", "1 problem")
}

func TestDoctorOnAStacksCluster(t *testing.T) {
	t.Parallel()
	p := newClusterProject(t).with("TUTTI_TARGET=kubernetes")
	p.compose(`services: {idle: {image: busybox, deploy: {replicas: 0}}}`)
	p.run("up", "-d")
	p.run("daemon", "stop")
	p.forDoctor().doctor().finds("cluster "+p.name+" ok", "Kubernetes v1.").omits("may not")
}

func TestDoctorNamesBrokenToolsAndCredentials(t *testing.T) {
	t.Parallel()
	p := newProject(t).forDoctor()
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/version" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"gitVersion": "v1.34.0"}`)
	}))
	defer cluster.Close()
	p.writeKubeconfig(cluster.URL)
	p.write("bin/helm", "#!/bin/sh\necho v3.9.4+gdbc6d8e")
	p.write("bin/git", "#!/bin/sh\necho a library is missing >&2; exit 1")
	p.write("bin/docker", "#!/bin/sh\necho Docker version 28.2.2, build e6534b4")
	p.write(".docker/config.json", `{"credsStore": "gone"}`)
	p.doctor().finds("engine docker problem", "no-docker.sock", "=> start Docker").finds("cluster kubernetes warning", "credentials", "=> log in again").
		finds("tools helm warning", "3.9.4", "3.13").finds("tools git warning", "a library is missing").finds("tools docker ok", "28.2.2").
		finds("tools credentials warning", "docker-credential-gone")
	p.try("doctor", "--timeout", "0s").exits(2).says("--timeout")
}

func TestDoctorOutlastsWhatHangs(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	deaf, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer deaf.Close()
	p.writeKubeconfig("https://" + deaf.Addr().String())
	p.write("bin/helm", "#!/bin/sh\nexec "+needProgram(t, "sleep")+" 3600")
	p.start("daemon", "run")
	daemon := p.awaitDaemon()
	must(t, syscall.Kill(daemon, syscall.SIGSTOP))
	const hung = "did not answer in 1s"
	p.forDoctor().with("DOCKER_HOST=tcp://"+deaf.Addr().String()).doctor("--timeout", "1s").
		finds("engine docker problem", hung).finds("cluster kubernetes warning", hung).finds("tools helm warning", hung).finds("state daemon problem", hung, "daemon.lock")
}

func TestDoctorReadsTheStateAndChangesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose(`services: {api: {command: [sleep, "3600"], restart: always, x-tutti: {process: true}}}`)
	p.run("up", "-d")
	p.forDoctor().run("daemon", "install")
	p.forDoctor().doctor().finds("state daemon ok", "pid").omits("no supervisor", "daemon install")
	p.forDoctor().run("daemon", "uninstall").says("Removed")

	p.cutPower()
	must(t, os.Chmod(p.home, 0o755))
	before := p.stateDigest()
	p.forDoctor().doctor().finds("state database ok", "1 stack").finds("state daemon ok", "not running").finds("state folder warning", "chmod 700").
		finds("state "+p.name+" problem", p.name+"-api-1", "tutti daemon start").finds("state reboot note", "tutti daemon install")
	equal(t, "the state folder", p.stateDigest(), before)
	p.run("daemon", "start")
	p.forDoctor().doctor().finds("state folder ok").omits("no supervisor")
	p.run("down")
	p.run("daemon", "stop")

	sound, err := os.ReadFile(filepath.Join(p.home, "state.db"))
	must(t, err)
	const userVersion, pageSize = 60, 4096
	for complaint, spoil := range map[string]func(db []byte){
		"newer tutti": func(db []byte) { binary.BigEndian.PutUint32(db[userVersion:], 9999) },
		"is damaged":  func(db []byte) { clear(db[pageSize : 2*pageSize]) },
	} {
		spoilt, db := p.forDoctor(), slices.Clone(sound)
		spoil(db)
		spoilt.home = t.TempDir()
		must(t, os.WriteFile(filepath.Join(spoilt.home, "state.db"), db, 0o600))
		before := spoilt.stateDigest()
		spoilt.doctor().finds("state database problem", complaint)
		equal(t, "the state folder", spoilt.stateDigest(), before)
	}

	// No command but the hint reads this table of a stack that is down.
	p.spoilDatabase(func(db []byte) []byte {
		clear(db[(p.rootPage("tasks")-1)*pageSize:][:pageSize])
		return db
	})
	p.forDoctor().doctor().finds("state database problem", "is damaged", "=> run `tutti daemon start`")
	p.run("daemon", "start").says("has been set aside")
	p.forDoctor().doctor().finds("state database ok")
}

// rootPage needs the daemon to be stopped.
func (p *project) rootPage(table string) (page int) {
	p.t.Helper()
	db, err := sql.Open("sqlite", p.database())
	must(p.t, err)
	defer db.Close()
	must(p.t, db.QueryRow("SELECT rootpage FROM sqlite_schema WHERE name = ?", table).Scan(&page))
	return page
}

func TestDoctorFindsLostAndOrphanProcesses(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.compose("services:" + server("api", "1", ""))
	p.run("up", "-d")
	p.run("daemon", "stop")
	killOutright(t, p.playing(gatewayRole)[0].PID)
	p.forDoctor().doctor().finds("state "+p.name+" problem", "no gateway", "=> run `tutti daemon start`")
	p.run("daemon", "start")
	p.forDoctor().doctor().omits("no gateway", "lost its folder", "not on record")

	p.run("daemon", "stop")
	p.deleteHome()
	p.forDoctor().doctor().finds("state strays problem", "supervisor of "+p.name, "lost its folder", "tutti daemon start").finds("state strays problem", "the gateway runs")
	p.run("daemon", "start").says("warning: the state of " + p.name + " was deleted")
	p.forDoctor().doctor().finds("state strays warning", "supervisor of "+p.name, "not on record", "tutti up").omits("lost its folder")
	p.run("up", "-d")
	p.forDoctor().doctor().omits("strays")
}
