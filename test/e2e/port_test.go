package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

// port is the dashboard's listener, as `tutti ui --json` describes it.
type port struct {
	t               testing.TB
	URL, Token, API string
}

func (p *project) ui(args ...string) port {
	p.t.Helper()
	at := decode[port](p.run(append([]string{"ui", "--json"}, args...)...))
	at.t = p.t
	return at
}

func (at port) base() string { return strings.TrimSuffix(at.API, "/api/v1") }

// reply is an answer of the port.
type reply struct {
	t testing.TB
	*http.Response
	body string
}

var portClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// open sends "METHOD /path" with no credential but those among the headers, which are names and values in turn.
func (at port) open(line, body string, headers ...string) *http.Response {
	at.t.Helper()
	method, path, _ := strings.Cut(line, " ")
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	at.t.Cleanup(cancel)
	request, err := http.NewRequestWithContext(ctx, method, at.base()+path, strings.NewReader(body))
	must(at.t, err)
	for i := 0; i < len(headers); i += 2 {
		if request.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			request.Host = headers[i+1]
		}
	}
	response, err := portClient.Do(request)
	must(at.t, err)
	at.t.Cleanup(func() { response.Body.Close() })
	return response
}

func (at port) anonymous(line, body string, headers ...string) reply {
	at.t.Helper()
	response := at.open(line, body, headers...)
	data, err := io.ReadAll(response.Body)
	must(at.t, err)
	return reply{at.t, response, string(data)}
}

func (at port) bearer(headers ...string) []string {
	return append([]string{"Authorization", "Bearer " + at.Token}, headers...)
}

// get and post take a path under the API's prefix.
func (at port) get(path string) reply {
	at.t.Helper()
	return at.anonymous("GET /api/v1"+path, "", at.bearer()...)
}

func (at port) post(path, body string) reply {
	at.t.Helper()
	return at.anonymous("POST /api/v1"+path, body, at.bearer()...)
}

// is checks the status, and that the body holds each text.
func (r reply) is(status int, texts ...string) reply {
	r.t.Helper()
	for _, text := range append(texts, "") {
		if r.StatusCode != status || !strings.Contains(r.body, text) {
			r.t.Fatalf("%s %s: want %d and %q, got %d: %.2000s", r.Request.Method, r.Request.URL, status, text, r.StatusCode, r.body)
		}
	}
	return r
}

// isProblem is `is` for an error, which must be in the shape of RFC 9457.
func (r reply) isProblem(status int, texts ...string) {
	r.t.Helper()
	r.is(status, append(texts, fmt.Sprintf(`"title":%q,"status":%d,"detail":"`, http.StatusText(status), status))...)
	equal(r.t, "the type of a problem", r.Header.Get("Content-Type"), "application/problem+json")
}

// last decodes the answer, or the last line of a stream.
func last[T any](r reply) (value T) {
	r.t.Helper()
	lines := strings.Split(strings.TrimSpace(r.is(http.StatusOK).body), "\n")
	must(r.t, json.Unmarshal([]byte(lines[len(lines)-1]), &value))
	return value
}

// outcome follows the operation that a reply has begun to its end.
func (at port) outcome(begun reply) string {
	at.t.Helper()
	return last[struct{ Outcome string }](at.get("/operations/" + last[struct{ Operation string }](begun).Operation + "?follow=true")).Outcome
}

type serverEvent struct{ id, name, data string }

type eventReader struct {
	t       testing.TB
	body    io.Closer
	scanner *bufio.Scanner
}

func (at port) events(path string, headers ...string) eventReader {
	at.t.Helper()
	response := at.open("GET /api/v1"+path, "", at.bearer(append(headers, "Accept", "text/event-stream")...)...)
	equal(at.t, "the type of "+path, response.Header.Get("Content-Type"), "text/event-stream")
	scanner := bufio.NewScanner(response.Body)
	scanner.Buffer(nil, 16<<20)
	return eventReader{at.t, response.Body, scanner}
}

// until returns the events up to the first of a name whose data holds a text.
func (r eventReader) until(name, text string) (events []serverEvent) {
	r.t.Helper()
	for event := (serverEvent{}); r.scanner.Scan(); {
		switch field, value, _ := strings.Cut(r.scanner.Text(), ": "); {
		case field == "id":
			event.id = value
		case field == "event":
			event.name = value
		case field == "data":
			event.data = value
		case event.data != "":
			if events = append(events, event); event.name == name && strings.Contains(event.data, text) {
				return events
			}
			event = serverEvent{}
		}
	}
	r.t.Fatalf("no %s with %q came (%v), only %v", name, text, r.scanner.Err(), events)
	return nil
}
