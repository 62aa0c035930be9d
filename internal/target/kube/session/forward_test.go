package session

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

type halves struct {
	io.Reader
	io.WriteCloser
}

// openFake stands for a node. A pod answers a line with its own name and that line, as its name says.
func openFake(_ context.Context, pod string, _ int) (*tunnel, error) {
	if pod == "gone" {
		return nil, errors.New("no such pod")
	}
	request, requestWriter := io.Pipe()
	answer, answerWriter := io.Pipe()
	go func() {
		defer answerWriter.Close()
		line := make([]byte, 64)
		n, _ := request.Read(line)
		go func() {
			_, _ = io.Copy(io.Discard, request)
			time.Sleep(time.Second)
			_ = answerWriter.Close()
		}()
		if pod == "slow" {
			time.Sleep(3 * time.Second)
		}
		if pod != "deaf" && pod != "crashing" {
			_, _ = io.WriteString(answerWriter, pod+" "+string(line[:n]))
		}
	}()
	verdicts := map[string]error{"deaf": errors.New("failed to connect to localhost:80"), "crashing": errors.New("connection reset by peer")}
	return &tunnel{halves{answer, requestWriter}, func() error { return verdicts[pod] }, func() { _, _ = answer.Close(), request.Close() }}, nil
}

// halfClosed sends one request and its end.
type halfClosed struct {
	net.Conn
	request io.Reader
	answer  strings.Builder
}

func (c *halfClosed) Read(data []byte) (int, error)  { return c.request.Read(data) }
func (c *halfClosed) Write(data []byte) (int, error) { return c.answer.Write(data) }
func (c *halfClosed) Close() error                   { return nil }

func TestAConnectionFindsAPodThatTakesIt(t *testing.T) {
	for name, c := range map[string]struct {
		pods, later     []string
		want, complaint string
	}{
		"past those that refuse":     {pods: []string{"good", "gone", "deaf"}, want: "good ping"},
		"one that comes later":       {later: []string{"good"}, want: "good ping"},
		"one that replaces a dead":   {pods: []string{"deaf"}, later: []string{"good"}, want: "good ping"},
		"an answer after its end":    {pods: []string{"slow"}, want: "slow ping"},
		"never twice once delivered": {pods: []string{"good", "crashing"}},
		"none comes":                 {complaint: "no pod was ready"},
		"none listens":               {pods: []string{"deaf"}, complaint: "deaf: nothing answers"},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := &Forwarder{open: openFake, pods: c.pods}
			if c.later != nil {
				time.AfterFunc(2*time.Second, func() { f.Use(nil) })
				time.AfterFunc(20*time.Second, func() { f.Use(c.later) })
			}
			conn := &halfClosed{request: strings.NewReader("ping")}
			began := time.Now()
			err := f.Serve(t.Context(), conn, 80)
			if waited := time.Since(began); c.pods != nil && c.later == nil && waited > holdTime/2 {
				t.Errorf("%s: it was held for %s, although a pod was ready", name, waited)
			}
			if got := conn.answer.String(); got != c.want || (err == nil) != (c.complaint == "") || err != nil && !strings.Contains(err.Error(), c.complaint) {
				t.Errorf("%s: got %q and the error %v", name, got, err)
			}
			time.Sleep(time.Minute) // lets the fakes end
		})
	}
}
