package gateway

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"tutti/internal/stack"
)

func TestRequestIsHeldUntilABackendIsListed(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		f, body := start(t, stack.HTTP), noise(100_000)
		answer := meanwhile(func() string { return post(client, f.url(), strings.NewReader(body)) })
		f.awaitHeld(1)
		f.setBackends(httpBackend(t, answerAs("")))
		equal(t, answer(), "200 "+body)
	})
}

func TestRequestIsHeldUntilItsBackendListens(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		address, open := refusingPort(t)
		f := start(t, stack.HTTP, address)
		answer := meanwhile(func() string { return post(client, f.url(), strings.NewReader("body")) })
		f.awaitHeld(1)
		serveHTTP(t, open(), answerAs(""))
		equal(t, answer(), "200 body")
	})
}

func TestConnectionsAreHeldUntilTheirBackendListens(t *testing.T) {
	t.Parallel()
	address, open := refusingPort(t)
	f := start(t, stack.TCP, address)
	silent, finished := f.dial(), f.dial().send("question")
	check(t, finished.CloseWrite())
	f.awaitHeld(2)
	serveTCP(open(), greetAndEcho("a"))
	silent.expect("a").send("ping").expect("ping")
	equal(t, finished.rest(), "aquestion")
}

func TestCallerThatLeftIsNotPassedOn(t *testing.T) {
	t.Parallel()
	hangUp := func(w wire) { check(w.t, w.Close()) }
	for name, c := range map[string]struct {
		protocol stack.Protocol
		says     string
		leave    func(wire)
	}{
		"tcp, closed":  {stack.TCP, "", hangUp},
		"tcp, reset":   {stack.TCP, "hello", wire.reset},
		"http":         {stack.HTTP, "GET / HTTP/1.1\r\nHost: a\r\n\r\n", hangUp},
		"http, a body": {stack.HTTP, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\nhi", hangUp},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, c.protocol)
			// The earlier caller would time out first, so it is still held only if the later one was let go.
			witness := f.dial().send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
			f.awaitHeld(1)
			conn := f.dial().send(c.says)
			f.awaitHeld(2)
			c.leave(conn)
			f.awaitHeld(1)
			f.setBackends(httpBackend(t, answerAs("a")))
			equal(t, readAll(t, witness.response().Body), "a")
		})
	}
}

func TestHoldingIsBoundedInTimeAndNumber(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proxy := &httpProxy{load: new(workload), name: "api/main", book: newJournal().book("api"), life: context.Background(), balancer: new(balancer)}
		proxy.balancer.replace(Route{})
		ask := func() string {
			recorder := httptest.NewRecorder()
			proxy.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
			return recorder.Result().Status + ": " + recorder.Body.String()
		}
		began := time.Now()
		var answers []func() string
		for range mostHeld {
			answers = append(answers, meanwhile(ask))
		}
		synctest.Wait()
		equal(t, ask(), "503 Service Unavailable: tutti: api/main: no replica is ready, and 1024 callers already wait for one\n")
		equal(t, time.Since(began), 0)
		for _, answer := range answers {
			equal(t, answer(), "503 Service Unavailable: tutti: api/main: no replica is ready after 10s\n")
		}
		equal(t, time.Since(began), holdLimit)

		proxy.balancer.replace(Route{Hold: time.Minute})
		equal(t, ask(), "503 Service Unavailable: tutti: api/main: no replica is ready after 1m0s\n")
		equal(t, time.Since(began), holdLimit+time.Minute)

		// A successor that has failed is not waited for.
		answer, began := meanwhile(ask), time.Now()
		time.Sleep(2 * holdLimit)
		proxy.balancer.replace(Route{})
		equal(t, answer(), "503 Service Unavailable: tutti: api/main: no replica is ready after 10s\n")
		equal(t, time.Since(began), 2*holdLimit)
	})
}

func TestBackendThatNeverListens(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the hold")
	}
	t.Parallel()
	address, _ := refusingPort(t)
	conn := start(t, stack.TCP, address).dial()
	answer := post(newHTTPClient(t, http1), start(t, stack.HTTP, address).url(), nil)
	if !strings.HasPrefix(answer, "503 tutti: api/main: no replica accepts") || strings.Count(answer, "\n") != 1 {
		t.Fatalf("got %q", answer)
	}
	equal(t, conn.rest(), "")
}
