package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

const (
	// leastWatch is how long after a command the client goes on asking, at least.
	leastWatch = 4 * time.Second
	// startSlack is what a loaded machine may add to the start of a program with no check, such as nginx.
	startSlack   = time.Second
	requestPause = 200 * time.Millisecond
)

// A late answer is an answer: only a refusal or an error counts against a stack.
var patientClient = &http.Client{Timeout: time.Minute, Transport: &http.Transport{DisableKeepAlives: true}}

type unsteadyAnswer struct {
	Version, Host string
	Age, ReadyFor time.Duration
}

func askUnsteady(url, version string) (answer unsteadyAnswer, _ error) {
	response, err := patientClient.Get(url)
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return answer, errors.Join(fmt.Errorf("%s answered %s", url, response.Status), err)
	}
	if json.Unmarshal(body, &answer) != nil || answer.Version != version {
		return answer, fmt.Errorf("%s answered %s, not as %s", url, strings.TrimSpace(string(body)), version)
	}
	return answer, nil
}

// expectation is what "up" claims.
type expectation struct {
	version  string
	replicas int
	since    time.Time
	// slack is how long after since a replica may have got ready.
	slack time.Duration
	// age is how old each replica must get before the client is content.
	age time.Duration
}

func (s readinessStack) expectation(version string, since time.Time) expectation {
	want := expectation{version: version, replicas: s.Replicas, since: since}
	if s.Check == noCheck {
		want.slack = startSlack
	}
	if s.Crashes {
		want.age = s.CrashAfter + time.Second
	}
	return want
}

// watch returns the first thing that contradicts the expectation.
func (want expectation) watch(urls []string) error {
	for {
		began := time.Since(want.since)
		youngest, err := want.askAll(urls)
		switch {
		case err != nil && began > startSlack:
			return fmt.Errorf("after %.1f s: %w", time.Since(want.since).Seconds(), err)
		case err == nil && began > leastWatch && youngest >= want.age:
			return nil
		}
		time.Sleep(requestPause)
	}
}

func (want expectation) askAll(urls []string) (youngest time.Duration, _ error) {
	hosts := map[string]bool{}
	for i, url := range urls {
		sent := time.Now()
		answer, err := askUnsteady(url, want.version)
		if err != nil {
			return 0, err
		}
		// This finds an early "up", and a restart between two requests, however slow the client is.
		if late := sent.Sub(want.since) - answer.ReadyFor; late > want.slack {
			return 0, fmt.Errorf("%s has been ready only since %.1f s after the command", url, late.Seconds())
		}
		if hosts[answer.Host] = true; i == 0 || answer.Age < youngest {
			youngest = answer.Age
		}
	}
	if len(hosts) != want.replicas {
		return 0, fmt.Errorf("%d of %d replicas answer at %v", len(hosts), want.replicas, urls)
	}
	return youngest, nil
}

var publishedAddress = regexp.MustCompile(`(127\.0\.0\.1:\d+)->8080`)

// stackURLs asks the engine where the replicas are. With nginx, the last URL is the site itself.
func stackURLs(p *project, s readinessStack, port int) (urls []string) {
	list := func(format string) string {
		return p.other("docker", "ps", "--filter", "label=replica-of="+p.name, "--format", format)
	}
	if !s.Nginx {
		for _, match := range publishedAddress.FindAllStringSubmatch(list("{{.Ports}}"), -1) {
			urls = append(urls, "http://"+match[1]+"/")
		}
		return urls
	}
	site := fmt.Sprintf("http://127.0.0.1:%d/", port)
	// inspect fails if a container has gone meanwhile. That one has no address, and the client will miss it.
	inspect := append([]string{"inspect", "-f", "{{range .NetworkSettings.Networks}}{{.IPAddress}} {{end}}"}, strings.Fields(list("{{.ID}}"))...)
	for address := range strings.FieldsSeq(p.startCommand(p.command("docker", inspect...)).wait().stdout) {
		if net.ParseIP(address) != nil {
			urls = append(urls, site+"replica?address="+address)
		}
	}
	return append(urls, site)
}

// stillServes checks that every replica of a version answers, and the site too. The failed instance may be beside them.
func stillServes(urls []string, s readinessStack, version string) error {
	hosts, failures := map[string]bool{}, []error{}
	for i, url := range urls {
		isSite := s.Nginx && i == len(urls)-1
		answer, err := askUnsteady(url, version)
		for turn := 0; isSite && err != nil && turn < s.Replicas; turn++ {
			answer, err = askUnsteady(url, version)
		}
		switch {
		case err == nil:
			hosts[answer.Host] = true
		case isSite:
			return err
		default:
			failures = append(failures, err)
		}
	}
	if len(hosts) < s.Replicas {
		return errors.Join(fmt.Errorf("%d of %d replicas answer", len(hosts), s.Replicas), errors.Join(failures...))
	}
	return nil
}

// watchControl runs the server under the engine alone, and returns what the client then has against it. A tool that
// gives up also rolls back or leaves nginx unstarted, so its own stack would confirm any failure.
func watchControl(s readinessStack, name string, port int) (complaint, err error) {
	docker := func(args ...string) (string, error) {
		output, err := exec.Command("docker", args...).CombinedOutput()
		if err != nil {
			err = fmt.Errorf("docker %v: %w: %s", args, err, output)
		}
		return string(output), err
	}
	args := []string{"run", "-d", "--name", name, "-p", fmt.Sprintf("127.0.0.1:%d:8080", port), "-v", filepath.Join(binDir, "unsteady") + ":/unsteady:ro"}
	if s.Restart != "" {
		args = append(args, "--restart", s.Restart)
	}
	for _, variable := range s.variables(name) {
		args = append(args, "-e", variable)
	}
	defer func() {
		_, removal := docker("rm", "-f", name)
		err = errors.Join(err, removal)
	}()
	if _, err := docker(append(args, "busybox", "/unsteady")...); err != nil {
		return nil, err
	}
	url := fmt.Sprintf("http://127.0.0.1:%d/", port)
	for began := time.Now(); time.Since(began) < timeout; time.Sleep(time.Second) {
		_, refusal := askUnsteady(url, name)
		if refusal == nil {
			s.Replicas = 1
			return s.expectation(name, time.Now()).watch([]string{url}), nil
		}
		// The engine, not a timeout, says when no answer is to come.
		state, err := docker("inspect", "-f", "{{.State.Status}} {{.RestartCount}}", name)
		if err != nil {
			return nil, err
		}
		var status string
		var restarts int
		if _, err := fmt.Sscan(state, &status, &restarts); err != nil {
			return nil, fmt.Errorf("the control's state is %q: %w", state, err)
		}
		if status == "exited" || restarts > mostCrashRuns {
			return fmt.Errorf("%s after %d restarts: %w", status, restarts, refusal), nil
		}
	}
	return nil, errors.New("the control neither answers nor exits")
}
