package e2e

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// benched is a project with its dashboard on, for a benchmark.
type benched struct {
	*project
	port
}

func newBenched(b *testing.B, file string) benched {
	root, name := b.TempDir(), "b"+strings.ToLower(rand.Text()[:9])
	s := benched{&project{name: name, dir: filepath.Join(root, name), home: filepath.Join(root, "home")}, port{t: b}}
	must(b, os.Mkdir(s.dir, 0o755))
	must(b, os.WriteFile(s.path("compose.yaml"), []byte(file), 0o644))
	must(b, json.Unmarshal(s.tutti("ui", "--json"), &s.port))
	b.Cleanup(func() {
		s.tutti("down", "-v", "-t", "0")
		s.tutti("daemon", "stop")
	})
	return s
}

func (s benched) tutti(args ...string) []byte {
	s.port.t.Helper()
	output, err := s.command("tutti", args...).Output()
	if failed, ok := err.(*exec.ExitError); ok { //nolint:errorlint // Output returns it unwrapped
		s.port.t.Fatalf("%v: %s", args, failed.Stderr)
	}
	must(s.port.t, err)
	return output
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func reportMilliseconds(b *testing.B, times []float64) {
	b.ReportMetric(median(times), "median-ms")
	b.ReportMetric(slices.Max(times), "worst-ms")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkDashboardDraw measures from the start of a page load to the end of the first frame with 200 services and
// their graph.
func BenchmarkDashboardDraw(b *testing.B) {
	s := newBenched(b, layeredStack(200))
	s.tutti("up", "-d")
	page := s.browse()
	page.onEachPage(`new MutationObserver((_, observer) => {
		if (document.querySelectorAll('[data-service]').length < 200 || document.querySelectorAll('.node').length < 200) return;
		observer.disconnect();
		requestAnimationFrame(() => setTimeout(() => { window.drawn = performance.now() }));
	}).observe(document, { childList: true, subtree: true })`)
	var times []float64
	for b.Loop() {
		page.do(chromedp.Navigate(s.base() + "/stacks/" + s.name)) // visit would keep the page busy with questions
		times = append(times, ask[float64](page, "async () => { while (!window.drawn) await new Promise((r) => setTimeout(r, 100)); return drawn }"))
	}
	reportMilliseconds(b, times)
}

// BenchmarkDashboardChange measures from the death of one of 50 processes until the page has drawn it.
func BenchmarkDashboardChange(b *testing.B) {
	s := newBenched(b, layeredStack(50))
	page := s.browse()
	page.visit("/stacks/" + s.name)
	var times []float64
	for b.Loop() {
		s.tutti("up", "-d")
		page.sees("h1", "running")
		var now status
		must(b, json.Unmarshal(s.tutti("ps", "--json", "s0"), &now))
		ask[bool](page, `() => Boolean(window.seen = new Promise((resolve) => new MutationObserver(() => {
			if (document.querySelector('[data-service=s0] [data-state=failed]')) requestAnimationFrame(() => setTimeout(() => resolve(Date.now())));
		}).observe(document, { childList: true, subtree: true, attributes: true })))`)
		killed := time.Now()
		must(b, syscall.Kill(now.Services[0].Instances[0].PID, syscall.SIGKILL))
		times = append(times, ask[float64](page, "() => seen")-float64(killed.UnixMilli()))
	}
	reportMilliseconds(b, times)
}

// BenchmarkDashboardLogs measures the time between frames while a log of 100,000 lines is scrolled by whole pages.
func BenchmarkDashboardLogs(b *testing.B) {
	s := newBenched(b, `services: {bulk: {command: 'seq -f "request %g was served in 12 ms" 100000; exec sleep 600', x-tutti: {process: true, ready: {log: '100000'}}}}`)
	s.tutti("up", "-d")
	page := s.browse()
	began := time.Now()
	page.visit("/stacks/" + s.name + "/logs")
	page.sees(".log-count", "100,000 lines")
	loaded := time.Since(began)
	var times []float64
	for b.Loop() {
		times = append(times, ask[[]float64](page, `async () => {
			const [log, frame, times] = [document.querySelector('.log'), () => new Promise(requestAnimationFrame), []];
			for (let before = await frame(); times.length < 30; ) {
				log.scrollTop -= log.clientHeight;
				const now = await frame();
				times.push(now - before);
				before = now;
			}
			return times;
		}`)...)
	}
	reportMilliseconds(b, times)
	b.ReportMetric(loaded.Seconds(), "load-s")
}

// BenchmarkDashboardStreams times `up` from nothing with no stream open and with 50, in turns. Each time it has a new
// daemon, since one goes on watching for a while after its last stream.
func BenchmarkDashboardStreams(b *testing.B) {
	for name, file := range map[string]string{"shop": "shop", "wide": "wide", "procs-chain": "procs-chain", "200-processes": ""} {
		b.Run(name, func(b *testing.B) {
			content, _ := os.ReadFile(filepath.Join("../../bench", file, "compose.yaml"))
			if file == "" {
				content = []byte(layeredStack(200))
			} else if strings.Contains(string(content), "image:") && !dockerAnswers() {
				b.Skip("needs a Docker engine")
			}
			s := newBenched(b, string(content))
			trial := func(streams int) float64 {
				s.tutti("down", "-v", "-t", "0")
				s.tutti("daemon", "stop")
				s.tutti("ui")
				for range streams {
					body := s.open("GET /api/v1/events?measure=true", "", s.bearer()...).Body
					go func() { _, _ = io.Copy(io.Discard, body) }() // it ends with the daemon
				}
				began := time.Now()
				s.tutti("up", "-d")
				return time.Since(began).Seconds()
			}
			var without, with []float64
			for b.Loop() {
				without, with = append(without, trial(0)), append(with, trial(50))
			}
			b.Logf("without %.2f, with %.2f", without, with)
			b.ReportMetric(median(without), "alone-s")
			b.ReportMetric(100*(median(with)/median(without)-1), "%slower")
			b.ReportMetric(0, "ns/op")
		})
	}
}
