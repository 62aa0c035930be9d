package ship

import (
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tutti/internal/parallel"
	"tutti/internal/stack"
)

// lostAtACut is the most that has to be sent again: a block of the compression, and the messages.
const lostAtACut = 132 << 10

func TestACutTransferChangesNothingAndIsResumed(t *testing.T) {
	const total = 3 << 20
	local := t.TempDir()
	write(t, filepath.Join(local, "large"), noise(1, total-3*100_000))
	for i := range byte(3) {
		write(t, filepath.Join(local, string('a'+i)), noise(2+i, 100_000))
	}
	for seed := range uint64(6) {
		server, random := newServer(t), rand.New(rand.NewPCG(seed, 0))
		var sent int64
		for cuts := int64(0); ; cuts++ {
			c := server.command(t)
			c.cutAt = 1 + random.Int64N(1<<(8+random.IntN(2)*13)) // in the messages, or in the blobs
			tree := c.tree(t, local)
			err := c.Send(t.Context(), Payload{Trees: []*Tree{tree}, Seeds: []Seed{{local, "data"}}})
			if sent += c.bytes.Load(); sent > total+(cuts+1)*lostAtACut {
				t.Fatalf("seed %d: %d bytes were sent for %d, with %d cuts", seed, sent, total, cuts)
			}
			for _, path := range []string{TreePath(server.dir, tree.Digest), filepath.Join(server.seeds, "data")} {
				if err == nil || exists(path) {
					sameTree(t, local, path)
				}
			}
			if err == nil {
				break
			} else if !errors.Is(err, ErrCut) {
				t.Fatalf("seed %d: %v", seed, err)
			}
			c.end()
			server.prune(t)
		}
		if left := names(t, filepath.Join(server.dir, blobsDir)); len(left) > 0 {
			t.Errorf("seed %d left %v", seed, left)
		}
	}
}

func TestADamagedPartialBlobIsSentAgain(t *testing.T) {
	content := noise(1, 5000)
	for _, damaged := range [][]byte{noise(2, 2000), noise(2, 5000), noise(1, 6000)} {
		server := newServer(t)
		must(t, store(server.dir).create())
		write(t, store(server.dir).partialPath(blob{sumOf(content), 5000}), damaged)
		local := write(t, filepath.Join(t.TempDir(), "file"), content)
		sameTree(t, local, server.command(t).sendTree(t, local))
	}
}

func TestSendersAndPrunesAtOnceDamageNothing(t *testing.T) {
	server := newServer(t)
	locals, remotes := make([]string, 6), make([]string, 6)
	for i := range locals {
		locals[i] = t.TempDir()
		write(t, filepath.Join(locals[i], "shared"), noise(9, 2<<20))
		write(t, filepath.Join(locals[i], "own"), noise(byte(i/2), 300_000))
	}
	must(t, parallel.Range(len(locals), func(i int) error {
		c := server.command(t)
		tree, err := c.Tree(locals[i])
		if err != nil {
			return err
		}
		var pruning error
		c.before = func(string) {
			pruning = errors.Join(pruning, Prune(t.Context(), server.dir, func(func([]byte)) error { return nil }))
		}
		remotes[i] = TreePath(server.dir, tree.Digest)
		err = c.Send(t.Context(), Payload{Trees: []*Tree{tree}})
		return errors.Join(err, pruning)
	}))
	for i := range locals {
		sameTree(t, locals[i], remotes[i])
	}
}

func wantFullDisk(t *testing.T, err error) {
	t.Helper()
	if failure, ok := errors.AsType[*stack.Failure](err); !ok || !strings.Contains(failure.Reason, "disk is full") || failure.Next == "" {
		t.Errorf("got %v", err)
	}
}

func TestWhatCannotFitIsRefusedBeforeItIsSent(t *testing.T) {
	c := newServer(t).command(t)
	huge := &Tree{manifest: manifest{{Path: ".", Mode: 0o644, Content: blob{sum{1}, 1 << 60}}}}
	wantFullDisk(t, c.Send(t.Context(), Payload{Trees: []*Tree{huge}}))
}

// The reply comes while the request is still being written, so this takes a real connection.
func TestADiskThatFillsUpIsNamed(t *testing.T) {
	if !exists("/dev/full") {
		t.Skip("needs /dev/full")
	}
	server, content := newServer(t), noise(1, 8<<20)
	c := server.command(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	web := &httptest.Server{Listener: listener, Config: &http.Server{Handler: c.receiver}}
	web.Start()
	defer web.Close()
	c.Client = &http.Client{Transport: &http.Transport{Dial: func(network, _ string) (net.Conn, error) { return net.Dial(network, listener.Addr().String()) }}}

	must(t, store(server.dir).create())
	must(t, os.Symlink("/dev/full", store(server.dir).partialPath(blob{sumOf(content), int64(len(content))})))
	wantFullDisk(t, c.Send(t.Context(), Payload{Trees: []*Tree{c.tree(t, write(t, filepath.Join(t.TempDir(), "large"), content))}}))
}
