package gateway

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"tutti/internal/stack"
)

// readHead returns a message's first line and then its sorted fields, as they were on the wire.
func readHead(r *bufio.Reader) string {
	var lines []string
	for {
		line, _ := textproto.NewReader(r).ReadLine()
		if line == "" {
			slices.Sort(lines[min(1, len(lines)):])
			return strings.Join(lines, "|")
		}
		lines = append(lines, line)
	}
}

// scriptedBackend answers every head with reply, and reports the heads.
func scriptedBackend(t *testing.T, reply string) (string, <-chan string) {
	heads := make(chan string, 16)
	return tcpBackend(t, func(conn *net.TCPConn) {
		reader := bufio.NewReader(conn)
		for head := readHead(reader); head != ""; head = readHead(reader) {
			heads <- head
			say(conn, reply)
		}
	}), heads
}

func TestHTTPIsTransparent(t *testing.T) {
	t.Parallel()
	backend, heads := scriptedBackend(t, "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nSet-Cookie: a\r\nSet-Cookie: b\r\nKeep-Alive: timeout=5\r\n\r\n<html>")
	conn := start(t, stack.HTTP, backend).dial()
	for _, line := range []string{
		"GET /a%2Fb/../c|d/é?x=1;y=%zz&&z", "GET //a//b!%2f?", "GET /?", "OPTIONS *", "PURGE http://shop.test/a",
	} {
		conn.send(line + " HTTP/1.1\r\nHost: shop.test\r\nX-Forwarded-For: 10.0.0.1\r\nX-Forwarded-Proto: https\r\nConnection: X-Hop\r\nX-Hop: 1\r\n\r\n")
		equal(t, <-heads, line+" HTTP/1.1|Host: shop.test|X-Forwarded-For: 10.0.0.1|X-Forwarded-Proto: https")
		equal(t, readHead(conn.reader), "HTTP/1.1 200 OK|Content-Length: 6|Set-Cookie: a|Set-Cookie: b")
		conn.expect("<html>")
	}
	conn.send("DELETE //a|b%2f HTTP/1.1\r\nHost: a\r\nProxy-Authorization: b\r\n\r\n")
	equal(t, <-heads, "DELETE //a%7Cb%2f HTTP/1.1|Host: a|Proxy-Authorization: b")
}

func TestHTTPAnswersWithoutABody(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ method, head string }{
		{"HEAD", "HTTP/1.1 200 OK|Content-Length: 6"},
		{"HEAD", "HTTP/1.1 200 OK"},
		{"GET", "HTTP/1.1 204 No Content"},
		{"GET", "HTTP/1.1 304 Not Modified|Etag: 1"},
		{"GET", "HTTP/1.1 302 Found|Content-Length: 0|Location: /b"},
	} {
		backend, _ := scriptedBackend(t, strings.ReplaceAll(c.head, "|", "\r\n")+"\r\n\r\n")
		conn := start(t, stack.HTTP, backend).dial()
		for range 2 {
			equal(t, readHead(conn.send(c.method+" / HTTP/1.1\r\nHost: a\r\n\r\n").reader), c.head)
		}
	}
}

func TestHTTP10(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, tcpBackend(t, func(conn *net.TCPConn) {
		if strings.HasPrefix(readHead(bufio.NewReader(conn)), "GET /sized") {
			say(conn, "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nhi")
		} else {
			say(conn, "HTTP/1.0 200 OK\r\n\r\nuntil the end")
		}
	}))
	conn := f.dial()
	for range 2 {
		conn.send("GET /sized HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
		equal(t, readHead(conn.reader), "HTTP/1.0 200 OK|Connection: keep-alive|Content-Length: 2")
		conn.expect("hi")
	}
	equal(t, readHead(conn.send("GET / HTTP/1.0\r\n\r\n").reader), "HTTP/1.0 200 OK")
	equal(t, conn.rest(), "until the end")
	equal(t, post(newHTTPClient(t, http1), f.url(), nil), "200 until the end")
}

func TestHTTPTakesTurnsByRequest(t *testing.T) {
	t.Parallel()
	conn := start(t, stack.HTTP, httpBackend(t, answerAs("a")), httpBackend(t, answerAs("b"))).dial()
	conn.send(strings.Repeat("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n\r\n.", 4))
	var order string
	for range 4 {
		order += readAll(t, conn.response().Body)
	}
	if order != "a.b.a.b." && order != "b.a.b.a." {
		t.Fatalf("served in the order %s", order)
	}
}

func TestRefusedDialMovesOnWithTheBody(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		refusing, _ := refusingPort(t)
		f := start(t, stack.HTTP, refusing, httpBackend(t, answerAs("")))
		for _, size := range []int{0, 1, bufferSize - 1, bufferSize, bufferSize + 1, 1 << 20} {
			body := noise(size)
			for range 2 {
				equal(t, post(client, f.url(), strings.NewReader(body)), "200 "+body)
				equal(t, post(client, f.url(), io.MultiReader(strings.NewReader(body))), "200 "+body)
			}
		}
	})
}

func TestStaleConnectionIsRetriedOnlyWhereSafe(t *testing.T) {
	t.Parallel()
	var posts atomic.Int64
	f := start(t, stack.HTTP, tcpBackend(t, func(conn *net.TCPConn) {
		// It answers one request, and closes the connection on the next.
		reader := bufio.NewReader(conn)
		for i := range 2 {
			r, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			body, _ := io.ReadAll(r.Body)
			if r.URL.Path == "/pay" {
				posts.Add(1)
			}
			if i == 0 {
				say(conn, fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
			}
		}
	}))
	conn := f.dial()
	for range 3 {
		equal(t, conn.send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").response().StatusCode, http.StatusOK)
		conn.send("POST / HTTP/1.1\r\nHost: a\r\nIdempotency-Key: 1\r\nContent-Length: 4\r\n\r\nbody")
		equal(t, readAll(t, conn.response().Body), "body")
		conn.send("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody")
		equal(t, readAll(t, conn.response().Body), "body")
	}
	conn.send("POST /pay HTTP/1.1\r\nHost: a\r\n\r\n").response()
	equal(t, posts.Load(), 1)
}

func TestLengthSurvivesBeingNamedHopByHop(t *testing.T) {
	t.Parallel()
	conn := start(t, stack.HTTP, httpBackend(t, answerAs(""))).dial()
	conn.send("POST / HTTP/1.1\r\nHost: a\r\nConnection: Content-Length\r\nContent-Length: 4\r\n\r\nbody")
	equal(t, readAll(t, conn.response().Body), "body")
}

func TestHTTP2KeepsTheTarget(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, r *http.Request) { say(w, r.Host+r.RequestURI) }))
	for _, target := range []string{"/a%2Fb/../c?x=1;y=%zz", "//a//b%2f?"} {
		equal(t, post(newHTTPClient(t, http2), f.url()+target, nil), "200 "+addressOf(f.route)+target)
	}
}

func TestIdleConnectionIsReusedAndThenClosed(t *testing.T) {
	t.Parallel()
	served := make(chan int, 64)
	conn := start(t, stack.HTTP, tcpBackend(t, func(conn *net.TCPConn) {
		requests := 0
		for reader := bufio.NewReader(conn); readHead(reader) != ""; requests++ {
			say(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		}
		served <- requests
	})).dial()
	conn.send(strings.Repeat("GET / HTTP/1.1\r\nHost: a\r\n\r\n", 10))
	for requests := 0; requests < 2; {
		requests = <-served
	}
}

func TestSpoiledIdleConnectionIsNotUsed(t *testing.T) {
	t.Parallel()
	backend, _ := scriptedBackend(t, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi, and more")
	f, client := start(t, stack.HTTP, backend), newHTTPClient(t, http1)
	for range 2 {
		equal(t, post(client, f.url(), nil), "200 hi")
	}

	closed := make(chan error)
	f.setBackends(tcpBackend(t, func(conn *net.TCPConn) {
		readHead(bufio.NewReader(conn))
		say(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
		closed <- conn.Close()
	}))
	for range 2 {
		equal(t, post(client, f.url(), nil), "200 hi")
		check(t, <-closed)
	}
}

func TestResponseStreams(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		for name, value := range map[string]string{"Content-Type": "text/event-stream", "Content-Length": "100"} {
			events, left := make(chan string), make(chan struct{})
			f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, r *http.Request) {
				defer close(left)
				w.Header().Set(name, value)
				for event := ""; r.Context().Err() == nil; {
					say(w, event)
					select {
					case event = <-events:
					case <-r.Context().Done():
					}
				}
			}))
			response, err := client.Get(f.url())
			check(t, err)
			for _, event := range []string{"data: 1\n\n", "data: 2\n\n"} {
				events <- event
				expectNext(t, response.Body, event)
			}
			check(t, response.Body.Close())
			<-left
		}
	})
}

// echoStream says each piece of the body back as it comes, until one is "stop".
func echoStream(w http.ResponseWriter, r *http.Request) {
	_ = http.NewResponseController(w).EnableFullDuplex()
	w.Header().Set("Trailer", "Grpc-Status")
	say(w, "")
	for buffer := make([]byte, 64); ; {
		n, err := r.Body.Read(buffer)
		say(w, string(buffer[:n]))
		if err != nil || string(buffer[:n]) == "stop" {
			break
		}
	}
	w.Header().Set("Grpc-Status", "0")
	w.Header().Set(http.TrailerPrefix+"Heard", r.Trailer.Get("Checksum"))
}

func openStream(t *testing.T, client *http.Client, url string, prepare func(*http.Request)) (*io.PipeWriter, *http.Response) {
	t.Helper()
	body, upload := io.Pipe()
	t.Cleanup(func() { _ = upload.Close() })
	request, err := http.NewRequest(http.MethodPost, url, body)
	check(t, err)
	prepare(request)
	response, err := client.Do(request)
	check(t, err)
	t.Cleanup(func() { _, _ = upload.Close(), response.Body.Close() })
	return upload, response
}

func TestBothDirectionsStreamAtOnce(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		f := start(t, stack.HTTP, httpBackend(t, echoStream))
		for _, length := range []int64{-1, 12} {
			upload, response := openStream(t, client, f.url(), func(r *http.Request) { r.ContentLength = length })
			for _, message := range []string{"ping", "pong"} {
				say(upload, message)
				expectNext(t, response.Body, message)
			}
			say(upload, "last")
			check(t, upload.Close())
			equal(t, readAll(t, response.Body), "last")
		}
	})
}

func TestTrailersTravelBothWays(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		f := start(t, stack.HTTP, httpBackend(t, echoStream))
		upload, response := openStream(t, client, f.url(), func(r *http.Request) { r.Trailer = http.Header{"Checksum": {"7"}} })
		equal(t, fmt.Sprint(response.Trailer), "map[Grpc-Status:[]]")
		say(upload, "ping")
		check(t, upload.Close())
		equal(t, readAll(t, response.Body), "ping")
		equal(t, fmt.Sprint(response.Trailer), "map[Grpc-Status:[0] Heard:[7]]")
	})
}

func TestGRPCServerEndsAnOpenStream(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen", r.Proto+" "+r.Header.Get("Te"))
		echoStream(w, r)
	}))
	upload, response := openStream(t, newHTTPClient(t, http2), f.url(), func(r *http.Request) { r.Header.Set("Te", "trailers") })
	equal(t, response.Header.Get("Seen"), "HTTP/2.0 trailers")
	say(upload, "stop")
	equal(t, readAll(t, response.Body), "stop")
	equal(t, response.Trailer.Get("Grpc-Status"), "0")
}

func TestGRPCErrorStaysInOneFrame(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Date"], w.Header()["Content-Length"] = nil, nil
		w.Header().Set("Grpc-Status", "5")
	}))
	_, response := openStream(t, newHTTPClient(t, http2), f.url(), func(*http.Request) {})
	equal(t, fmt.Sprint(response.Header), "map[Grpc-Status:[5]]")
	equal(t, response.ContentLength, 0) // it is unknown unless the head ended the stream
}

func TestExpectContinueIsTheBackendsToAnswer(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/closed" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		answerAs("got ")(w, r)
	}))
	const head = " HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n"
	conn := f.dial().send("PUT /open" + head)
	equal(t, readHead(conn.reader), "HTTP/1.1 100 Continue")
	equal(t, readAll(t, conn.send("body").response().Body), "got body")
	equal(t, conn.send("PUT /closed"+head).response().StatusCode, http.StatusForbidden)
}

func TestBackendThatIgnoresExpectGetsTheBody(t *testing.T) {
	t.Parallel()
	conn := start(t, stack.HTTP, tcpBackend(t, func(conn *net.TCPConn) {
		if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			body, _ := io.ReadAll(r.Body)
			say(conn, "HTTP/1.0 200 OK\r\n\r\n"+string(body))
		}
	})).dial().send("PUT / HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n")
	equal(t, readHead(conn.reader), "HTTP/1.1 100 Continue")
	equal(t, readAll(t, conn.send("body").response().Body), "body")
}

func TestEarlyHintsPass(t *testing.T) {
	t.Parallel()
	backend, _ := scriptedBackend(t, "HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n")
	conn := start(t, stack.HTTP, backend).dial().send("GET / HTTP/1.1\r\nHost: a\r\n\r\n")
	equal(t, readHead(conn.reader), "HTTP/1.1 103 Early Hints|Link: </a.css>")
	equal(t, readHead(conn.reader), "HTTP/1.1 204 No Content")
}

func TestRefusalOfAnUploadReachesTheCaller(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, tcpBackend(t, func(conn *net.TCPConn) {
		readHead(bufio.NewReader(conn))
		say(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
	}))
	body := noise(1 << 20)
	for range 20 {
		conn := f.dial()
		go say(conn, "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 9999999\r\n\r\n"+body)
		response := conn.response()
		equal(t, readAll(t, response.Body), "no")
		equal(t, response.Close, true)
	}
}

func TestBackendDiesWhileTheCallerIsSilent(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		f := start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_ = conn.Close()
			}
			panic(http.ErrAbortHandler)
		}))
		_, response := openStream(t, client, f.url(), func(*http.Request) {})
		equal(t, response.StatusCode, http.StatusBadGateway)
	})
}

func TestBrokenResponseIsNotPassedOffAsWhole(t *testing.T) {
	inBothVersions(t, func(t *testing.T, client *http.Client) {
		die := make(chan struct{})
		response, err := client.Get(start(t, stack.HTTP, httpBackend(t, func(w http.ResponseWriter, _ *http.Request) {
			say(w, "half")
			<-die
			panic(http.ErrAbortHandler)
		})).url())
		check(t, err)
		expectNext(t, response.Body, "half")
		close(die)
		if _, err := io.ReadAll(response.Body); err == nil {
			t.Fatal("the body ended cleanly")
		}
	})
}

func TestNonsenseIsBlamedOnItsSender(t *testing.T) {
	t.Parallel()
	f := start(t, stack.HTTP, httpBackend(t, answerAs("")))
	conn := f.dial().send("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n")
	equal(t, conn.response().StatusCode, http.StatusBadRequest)
	for _, reply := range []string{
		"-ERR unknown command\r\n", "HTTP/1.1 007 OK\r\n\r\n", "HTTP/1.1 200 OK\r\nA: " + strings.Repeat("a", maxHeaderBytes) + "\r\n\r\n",
		"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
	} {
		backend, _ := scriptedBackend(t, reply)
		f.setBackends(backend)
		equal(t, f.dial().send("GET / HTTP/1.1\r\nHost: a\r\n\r\n").response().StatusCode, http.StatusBadGateway)
	}
}

const upgradeRequest = "GET / HTTP/1.1\r\nHost: a\r\nConnection: keep-alive, Upgrade\r\nUpgrade: websocket\r\n\r\n"

func upgradeAndEcho(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" || r.Header.Get("Connection") != "keep-alive, Upgrade" {
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = conn.Close() }()
	say(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhello")
	_, _ = io.Copy(conn, buffered.Reader)
	say(conn, "bye")
}

func (f *fixture) upgrade() wire {
	conn := f.dial().send(upgradeRequest + "early")
	equal(f.t, readHead(conn.reader), "HTTP/1.1 101 Switching Protocols|Connection: Upgrade|Upgrade: websocket")
	return conn.expect("helloearly")
}

func TestUpgradeCarriesEarlyBytesBulkAndHalfClose(t *testing.T) {
	t.Parallel()
	conn, data := start(t, stack.HTTP, httpBackend(t, upgradeAndEcho)).upgrade().send("ping").expect("ping"), noise(1<<20)
	sent := meanwhile(func() error {
		say(conn, data)
		return conn.CloseWrite()
	})
	equal(t, conn.rest(), data+"bye")
	check(t, sent())
}
