package server

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/yamux"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// TestMain makes this binary the tutti that the script copies and starts.
func TestMain(m *testing.M) {
	if len(os.Args) != 2 || os.Args[1] != AgentCommand {
		os.Exit(m.Run())
	}
	agent := &Agent{Hello: Hello{Build: OwnBuild("1.0.0"), Home: os.Getenv("TUTTI_HOME")}, Transfers: http.NotFoundHandler()}
	if errors.Is(agent.Serve(context.Background(), os.Stdin, os.Stdout), ErrUpgrade) {
		os.Exit(ExitToUpgrade)
	}
}

// localServer has an ssh that runs its command here, after a login that prints to both streams.
func localServer(t *testing.T, home string) (o Options, user string, notes *[]string) {
	if runtime.GOOS != "linux" {
		t.Skip("a server runs Linux")
	}
	user, notes = t.TempDir(), new([]string)
	script := "#!/bin/sh\nfor last; do :; done\nprintf 'Welcome'\necho 'Last login' >&2\nexec sh -c \"$last\"\n"
	if err := os.WriteFile(filepath.Join(user, "ssh"), []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	return Options{
		Target: stack.Target{Name: "prod", ServerAccess: stack.ServerAccess{Destination: "here", Home: home}}, Own: OwnBuild("1.0.0"),
		Env:  proc.Env{"HOME=" + user, "PATH=" + user + ":" + os.Getenv("PATH"), "DOCKER_HOST=unix:///none"},
		Note: func(line string) { *notes = append(*notes, line) }, Remark: func(string) {},
	}, user, notes
}

func mustConnect(t *testing.T, o Options) *Link {
	t.Helper()
	link, err := Connect(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		link.Close()
		<-link.ssh.ended
	})
	return link
}

func TestTuttiCopiesItselfOnceAndReplacesAnEarlierOne(t *testing.T) {
	const home = `it's $(a) "folder"`
	o, user, notes := localServer(t, "~/"+home)
	if link := mustConnect(t, o); link.Home != filepath.Join(user, home) {
		t.Fatalf("the state folder is %q", link.Home)
	}
	mustConnect(t, o)
	if len(*notes) != 1 {
		t.Fatalf("two connections have said %q", *notes)
	}
	earlier := "#!/bin/sh\necho\necho 'tutti-hello {\"build\": {\"protocol\": 1, \"version\": \"0.9.0\", \"platform\": \"" + o.Own.Platform + "\"}}'\nread line\nexit 75\n"
	program := filepath.Join(user, home, "bin", "tutti")
	if err := errors.Join(os.Remove(program), os.WriteFile(program, []byte(earlier), 0o700)); err != nil {
		t.Fatal(err)
	}
	if link := mustConnect(t, o); link.Build.Version != "1.0.0" || len(*notes) != 2 || !strings.Contains((*notes)[1], "in place of 0.9.0") {
		t.Fatalf("the server has %s after %q", link.Build.Version, *notes)
	}

	t.Run("a stream carries each half to its own end", func(t *testing.T) {
		link := mustConnect(t, o)
		listener, err := net.Listen("unix", filepath.Join(user, "s"))
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				asked, _ := io.ReadAll(conn)
				_, _ = conn.Write(append(asked, " answered"...))
			}
		}()
		far, err := link.session.open(toUnix, listener.Addr().String())
		if err == nil {
			_, err = far.Write([]byte("asked"))
		}
		err = errors.Join(err, far.CloseWrite())
		if got, readErr := io.ReadAll(far); errors.Join(err, readErr) != nil || string(got) != "asked answered" {
			t.Fatalf("got %q, %v, %v", got, err, readErr)
		}
	})

	t.Run("a deploy's turn ends with its link", func(t *testing.T) {
		first, second := mustConnect(t, o), mustConnect(t, o)
		turn := Turn{Operation: "one", Stack: "shop", Who: "ann", Exclusive: true}
		if admission, err := first.Begin(t.Context(), turn); err != nil || admission.Ahead != "" {
			t.Fatal(admission, err)
		}
		turn.Operation = "two"
		if admission, err := second.Begin(t.Context(), turn); err != nil || admission.Ahead != "a deploy by ann" {
			t.Fatal(admission, err)
		}
		first.Close()
		turn.Wait = true
		if admission, err := second.Begin(t.Context(), turn); err != nil || admission.Ahead != "" {
			t.Fatal(admission, err)
		}
		if _, lost := errors.AsType[*LostError](first.End(t.Context(), "one")); !lost {
			t.Fatal("a call on a link that has ended does not say so")
		}
	})
}

func TestACutCopyLeavesNoProgram(t *testing.T) {
	o, user, _ := localServer(t, "state")
	s, err := startSSH(o)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	_, err = s.Write([]byte("1000\n\x1f\x8b\x08half"))
	if err = errors.Join(err, s.in.Close()); err != nil {
		t.Fatal(err)
	}
	<-s.ended
	if left, err := os.ReadDir(filepath.Join(user, "state", "bin")); err != nil || len(left) > 0 {
		t.Fatalf("it has left %v, %v", left, err)
	}
}

// inBubble is synctest.Test for yamux, whose pool of timers must not pass from one test to the next. Two collections empty it.
func inBubble(t *testing.T, test func(*testing.T)) {
	empty := func() { runtime.GC(); runtime.GC() }
	empty()
	defer empty()
	synctest.Test(t, test)
}

func TestOnlyASilentLinkIsGivenUp(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		near, far := net.Pipe()
		laptop, _ := newSession(yamux.Client, near, near, laptopsPatience, func() { t.Error("an idle link was doubted") })
		server, _ := newSession(yamux.Server, far, far, serversPatience, nil)
		defer server.Close()
		if time.Sleep(time.Hour); laptop.IsClosed() {
			t.Fatal("an idle link was closed")
		}

		near, far = net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		began := time.Now()
		var doubtedAfter time.Duration
		deaf, _ := newSession(yamux.Client, near, near, laptopsPatience, func() { doubtedAfter = time.Since(began) })
		if <-deaf.CloseChan(); time.Since(began) != laptopsPatience || doubtedAfter != doubt {
			t.Fatalf("a silent link lasted %s, and was doubted after %s", time.Since(began), doubtedAfter)
		}
	})
}

func TestASilentLaptopLosesItsInterception(t *testing.T) {
	inBubble(t, func(t *testing.T) {
		_, lid, lease, woken := intercepting(t)
		if time.Sleep(time.Hour); !lease.Held() {
			t.Fatal("an idle link has lost its lease")
		}
		lid.shut.Store(true)
		began := time.Now()
		if <-woken; lease.Held() || time.Since(began) < doubt || time.Since(began) > doubt+pingInterval {
			t.Fatalf("after %s the lease is held: %v", time.Since(began), lease.Held())
		}
	})
}
