package background

import (
	"context"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"
)

// TestMain is also the background process of these tests. Its version names who started it.
func TestMain(m *testing.M) {
	if len(os.Args) != 5 || os.Args[1] != "serve" {
		os.Exit(m.Run())
	}
	p := Process{Dir: os.Args[2], Name: os.Args[3], Version: os.Args[4]}
	_ = p.Serve(context.Background(), func() (Service, error) { // its starter is told of a failure
		return Service{Handler: http.NotFoundHandler(), Busy: func() bool { return false }, Changed: new(Signal), Linger: time.Minute}, nil
	})
}

func startedBy(starter, dir, name string) *Client {
	return NewClient(Process{Dir: dir, Name: name, Version: starter, Args: []string{"serve", dir, name, starter}})
}

func TestAProcessStartedAsAChildIsTheOneThatRuns(t *testing.T) {
	dir, names := t.TempDir(), []string{"supervisor", "gateway"}
	ctx, cancel := context.WithCancel(t.Context())
	var daemon sync.WaitGroup
	for _, name := range names {
		daemon.Go(func() {
			c := startedBy("daemon", dir, name)
			for ctx.Err() == nil {
				if c.Start(ctx) == nil { // only the end of the test stops it
					c.Hold(ctx)
				}
			}
			if err := c.Call(t.Context(), http.MethodPost, leavePath, nil, nil); err != nil && !Gone(err) {
				t.Error(err)
			}
		})
	}
	defer daemon.Wait()
	defer cancel()
	for round := range 10 {
		var command sync.WaitGroup
		for _, name := range names {
			command.Go(func() {
				c := startedBy(string(rune('a'+round)), dir, name)
				if err := c.StartAsChild(ctx); err != nil {
					t.Errorf("the %s: %v", name, err)
				} else if other, err := c.Outdated(ctx); other || err != nil || !c.Locked() {
					t.Errorf("the %s is not this command's (%v)", name, err)
				}
			})
		}
		command.Wait()
	}
}

func TestALookAtTheLockDoesNotRefuseAStart(t *testing.T) {
	p := Process{Dir: t.TempDir(), Name: "daemon"}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		for ctx.Err() == nil {
			p.Locked()
		}
	}()
	for range 2000 {
		lock, err := p.lock()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := p.lock(); err == nil {
			t.Fatal("two hold the lock")
		}
		lock.Close()
	}
}
