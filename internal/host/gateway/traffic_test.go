package gateway

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

var inFull = stack.TrafficQuery{Service: "api", Headers: true, Bodies: true}

func (f *fixture) exchanges(query stack.TrafficQuery) (all []stack.Exchange) {
	f.t.Helper()
	check(f.t, f.Traffic(f.t.Context(), query, func(batch stack.TrafficBatch) error {
		all = append(all, batch.Exchanges...)
		return nil
	}))
	return all
}

// awaitEnd waits for the nth exchange to end, which may be just after its caller has had the answer.
func (f *fixture) awaitEnd(n int) stack.Exchange {
	f.t.Helper()
	var all []stack.Exchange
	eventually(f.t, "the exchange has ended", func() bool {
		all = f.exchanges(inFull)
		return len(all) >= n && !all[n-1].Open
	})
	return all[n-1]
}

// follow returns once the gateway has answered, with the function that waits for the next exchange.
func (f *fixture) follow(query stack.TrafficQuery) func() stack.Exchange {
	query.Follow = true
	batches := make(chan stack.TrafficBatch, 100)
	go func() {
		defer close(batches)
		_ = f.Traffic(f.t.Context(), query, func(batch stack.TrafficBatch) error {
			batches <- batch
			return nil
		})
	}()
	waiting := (<-batches).Exchanges
	return func() (next stack.Exchange) {
		for len(waiting) == 0 {
			batch, ok := <-batches
			equal(f.t, ok, true)
			waiting = batch.Exchanges
		}
		next, waiting = waiting[0], waiting[1:]
		return next
	}
}

func outline(x stack.Exchange) string {
	return strings.TrimSpace(fmt.Sprintf("%s %s %d open=%t %s", x.Method, x.Path, x.Status, x.Open, x.Error))
}

func TestExchangeIsRecordedMaskedAndPassedOnUntouched(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		backend := httpBackend(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Set-Cookie", "id=hunter2")
			w.Header().Set("Trailer", "Grpc-Status")
			answerAs(r.URL.RawQuery+"&")(w, r)
			w.Header().Set("Grpc-Status", "5")
		})
		f := start(t, stack.HTTP, backend)
		equal(t, post(client, f.url()+"/in?token=hunter2", strings.NewReader("a=1&password=hunter2")), "200 token=hunter2&a=1&password=hunter2")
		x := f.awaitEnd(1)
		equal(t, outline(x), "POST /in?token=(hidden) 200 open=false")
		equal(t, x.Request.Body, "a=1&password=(hidden)")
		equal(t, x.Response.Body, "token=(hidden)&a=1&password=(hidden)")
		equal(t, fmt.Sprint(x.Request.Size, x.Response.Headers["Set-Cookie"], x.Response.Trailers), "20 [id=(hidden)] map[Grpc-Status:[5]]")
		equal(t, x.GRPCStatus+" "+x.Endpoint+" "+x.Backend, "5 main "+backend)
		if runtime.GOOS == "linux" {
			eventually(t, "the caller is known", func() bool { return f.awaitEnd(1).Peer.PID == os.Getpid() })
		}

		brief, err := json.Marshal(f.exchanges(stack.TrafficQuery{Service: "api", ID: x.ID}))
		check(t, err)
		equal(t, bytes.Contains(brief, []byte(x.ID)) && !bytes.Contains(brief, []byte("headers")) && !bytes.Contains(brief, []byte("body")), true)
		equal(t, len(f.exchanges(stack.TrafficQuery{Service: "api", ID: "other"})), 0)
		equal(t, len(f.exchanges(stack.TrafficQuery{Service: "other"})), 0)
	})
}

func gzipped(s string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, s)
	_ = writer.Close()
	return packed.String()
}

func TestBodiesAreBoundedText(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", r.URL.RawQuery)
		answerAs("")(w, r)
	}))
	client := newHTTPClient(t, http1)
	client.Transport.(*http.Transport).DisableCompression = true
	for i, c := range []struct {
		encoding, body, shown, omitted string
		truncated                      bool
	}{
		{body: "a\x1b[2J\rb\tc\r\n", shown: "a\\x1b[2J\\x0db\tc\r\n"},
		{body: "a" + strings.Repeat("é", 1<<20), shown: "a" + strings.Repeat("é", keptBody/2-1), truncated: true},
		{body: "\x89PNG\x00", omitted: "binary"},
		{encoding: "gzip", body: gzipped(`{"token":1}`), shown: `{"token":"(hidden)"}`},
		{encoding: "gzip", body: gzipped(strings.Repeat("a", 4<<20)), shown: strings.Repeat("a", keptBody), truncated: true},
		{encoding: "gzip", body: "not so", omitted: "compressed with gzip"},
		{encoding: "br", body: "abc", omitted: "compressed with br"},
	} {
		equal(t, post(client, f.url()+"?"+c.encoding, strings.NewReader(c.body)), "200 "+c.body)
		got := f.awaitEnd(i + 1).Response
		equal(t, got.Body, c.shown)
		equal(t, fmt.Sprint(got.Size, got.BodyTruncated, got.BodyOmitted), fmt.Sprint(len(c.body), c.truncated, c.omitted))
	}
}

func TestStreamIsSeenWhileOpen(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, r *http.Request) {
			say(w, "data: 1\n\n")
			<-r.Context().Done()
		}))
		next := f.follow(inFull)
		response, err := client.Get(f.url() + "/events")
		check(t, err)
		expectNext(t, response.Body, "data: 1\n\n")
		listed := f.exchanges(inFull)[0]
		equal(t, outline(listed)+" "+listed.Response.Body, "GET /events 200 open=true data: 1\n\n")
		equal(t, outline(next()), "GET /events 200 open=true")
		check(t, response.Body.Close())
		last := next()
		equal(t, outline(last)+" "+last.ID, "GET /events 200 open=false the caller left "+listed.ID)
	})
}

func TestUpgradeIsSeenWhileOpen(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		greetAndEcho("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")(conn.(*net.TCPConn))
	}))
	conn := f.dial().send("GET /socket HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	equal(t, conn.response().StatusCode, http.StatusSwitchingProtocols)
	equal(t, outline(f.exchanges(inFull)[0]), "GET /socket 101 open=true")
	check(t, conn.Close())
	equal(t, outline(f.awaitEnd(1)), "GET /socket 101 open=false")
}

func TestGatewaysOwnAnswersAreRecorded(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, tcpBackend(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1<<10))
		say(conn, "nonsense\r\n")
	}))
	client := newHTTPClient(t, http1)
	post(client, f.url(), nil)
	equal(t, strings.HasPrefix(outline(f.awaitEnd(1)), "POST / 502 open=false the replica gave no valid answer"), true)

	f.setBackends()
	held := f.dial().send("GET /held HTTP/1.1\r\nHost: h\r\n\r\n")
	f.awaitHeld(1)
	equal(t, outline(f.exchanges(inFull)[1]), "GET /held 0 open=true")
	check(t, held.Close())
	equal(t, outline(f.awaitEnd(2)), "GET /held 0 open=false the caller left")

	if testing.Short() {
		return // the rest waits out the hold
	}
	answer := post(client, f.url(), nil)
	x := f.awaitEnd(3)
	equal(t, outline(x), "POST / 503 open=false no replica is ready after 10s")
	equal(t, "503 "+x.Response.Body, answer)
}

func TestRelayNamesItsCaller(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, answerAs("a")))
	f.route.Socket = filepath.Join(t.TempDir(), "s")
	check(t, f.Put(t.Context(), f.route))
	const request = "GET / HTTP/1.1\r\nHost: h\r\n\r\n"
	dial(t, "tcp", tcpBackend(t, func(conn *net.TCPConn) { relay(t.Context(), conn, f.route.Socket) })).send(request).response()
	equal(t, f.awaitEnd(1).Peer, stack.Peer{Address: loopback})
	// A relay whose name was refused gives none.
	dial(t, "unix", f.route.Socket).send(request).response()
	equal(t, f.awaitEnd(2).Peer, stack.Peer{})
}

func recordGET(b *book, path string) {
	b.begin("http", httptest.NewRequest(http.MethodGet, path, nil), nil, false).end(nil, nil)
}

func TestTailAndCursor(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP)
	paths := func(query stack.TrafficQuery) (all string) {
		for _, x := range f.exchanges(query) {
			all += x.Path
		}
		return all
	}
	b, query := f.gateway.journalOf(f.stack).book("api"), stack.TrafficQuery{Service: "api", Tail: new(2)}
	for _, path := range []string{"/a", "/b", "/c"} {
		recordGET(b, path)
	}
	equal(t, paths(query), "/b/c")
	query.Tail = new(0)
	equal(t, paths(query), "")
	check(t, f.Traffic(t.Context(), query, func(batch stack.TrafficBatch) error {
		query.Resume(batch)
		return nil
	}))
	recordGET(b, "/d")
	equal(t, paths(query), "/d")
	query.After = newJournal().formatCursor(cursor{ended: 3})
	equal(t, paths(query), "/a/b/c/d")
}

func TestStalledFollowerHoldsNothingUpAndLearnsWhatItMissed(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, answerAs("a")))
	const total = 3 * mostRecords
	stalled, released, errDone := make(chan struct{}), make(chan struct{}), errors.New("done")
	seen, missed := 0, 0
	result := meanwhile(func() error {
		return f.gateway.traffic(t.Context(), f.stack, stack.TrafficQuery{Service: "api", Follow: true}, func(batch stack.TrafficBatch) error {
			if seen, missed = seen+len(batch.Exchanges), missed+int(batch.Missed); seen == 0 {
				close(stalled)
				<-released
			} else if seen+missed >= total {
				return errDone
			}
			return nil
		})
	})
	<-stalled
	client := newHTTPClient(t, http1)
	for range total {
		equal(t, post(client, f.url(), nil), "200 a")
	}
	close(released)
	equal(t, result(), errDone)
	equal(t, seen+missed, total)
	equal(t, missed > 0, true)
}

func TestFollowerDoesNotKeepTheGateway(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP)
	f.follow(inFull)
	check(t, f.Delete(t.Context(), f.route.Name))
	<-f.ended
}

func TestBusyServiceLeavesAQuietOneItsHistory(t *testing.T) {
	j := newJournal()
	quiet, busy := j.book("quiet"), j.book("busy")
	recordGET(quiet, "/")
	for range 2 * mostRecords {
		recordGET(busy, "/")
	}
	equal(t, fmt.Sprint(len(quiet.ended), len(busy.ended)), fmt.Sprint(1, mostRecords-1))
}

func TestJournalKeepsWithinItsCaps(t *testing.T) {
	filler := strings.Repeat("a", 2*keptBody)
	rapid.Check(t, func(t *rapid.T) {
		j := newJournal()
		var open []*record
		for range rapid.IntRange(1, 6).Draw(t, "bursts") {
			b, count := j.book(rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "service")), rapid.IntRange(1, mostRecords).Draw(t, "count")
			piece := filler[:rapid.SampledFrom([]int{0, 100, 5000, len(filler)}).Draw(t, "size")]
			in, body := httptest.NewRequest(http.MethodPost, "/"+piece, nil), []byte(piece)
			in.Header = http.Header{"A": {piece, piece, piece, piece, piece}}
			for range count {
				r := b.begin("http", in, nil, false)
				r.passed(&r.request, body)
				r.passed(&r.request, body)
				r.answer("", http.StatusOK, in.Header)
				open = append(open, r)
			}
			ending := rapid.IntRange(0, len(open)).Draw(t, "ending")
			for _, r := range open[:ending] {
				r.end(in.Header, errCallerLeft)
			}
			open = open[ending:]

			var held load
			for _, b := range j.books {
				for _, list := range [][]*record{slices.Collect(maps.Keys(b.open)), b.ended} {
					for _, r := range list {
						held.add(1, r.size())
					}
				}
			}
			if held != j.all || held.records > mostRecords || held.bytes > mostRecordBytes {
				t.Fatalf("it holds %+v, and counts %+v", held, j.all)
			}
		}
	})
}

func TestAnotherStacksRouteStandsForThatStack(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, answerAs("a")))
	other := f.forStack("till@1234")
	route := putOnFreePort(t, other, Route{Name: "billing/http", Protocol: stack.TCP, Backends: []string{addressOf(f.route)}})
	t.Cleanup(func() { check(t, other.Delete(context.WithoutCancel(t.Context()), route.Name)) })
	dial(t, "tcp", addressOf(route)).send("GET / HTTP/1.1\r\nHost: h\r\n\r\n").response()
	eventually(t, "the caller is known", func() bool { return f.awaitEnd(1).Peer.String() == "stack till" })
}
