package ship

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"tutti/internal/target"
)

// testingT is a *testing.T, or a *rapid.T.
type testingT interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
}

func must(t testingT, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testServer is a server's folders and engine.
type testServer struct {
	dir, seeds string
	engine     target.Connection
}

func newServer(t *testing.T) testServer {
	base := tempDir(t)
	return testServer{dir: filepath.Join(base, "ship"), seeds: filepath.Join(base, "seeds")}
}

// tempDir can be removed even with read-only folders in it.
func tempDir(t *testing.T) string {
	dir := t.TempDir()
	t.Cleanup(func() { must(t, removeTree(dir)) })
	return dir
}

func (s testServer) prune(t *testing.T, inUse ...string) {
	t.Helper()
	must(t, Prune(t.Context(), s.dir, func(visit func([]byte)) error {
		visit(fmt.Appendf(nil, "%q", inUse))
		return nil
	}))
}

// command is one run of tutti: a sender, and the process that serves it.
type command struct {
	*Sender
	receiver *Receiver
	// requests and bytes count what the sender has sent.
	requests, bytes atomic.Int64
	// cutAt, unless it is 0, is the number of bytes after which the link fails.
	cutAt int64
	// before is called ahead of each request.
	before func(route string)
}

func (s testServer) command(t *testing.T) *command {
	c := &command{receiver: Handler(s.dir, s.seeds, s.engine)}
	c.Sender = &Sender{Client: &http.Client{Transport: c}}
	t.Cleanup(c.end)
	return c
}

func (c *command) end() {
	c.Close()
	c.receiver.Close()
}

var errLink = errors.New("the link is down")

func (c *command) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.requests.Add(1); c.before != nil {
		c.before(request.URL.Path)
	}
	defer request.Body.Close()
	incoming := httptest.NewRequestWithContext(request.Context(), request.Method, request.URL.String(), meteredBody{request.Body, c})
	reply := httptest.NewRecorder()
	if c.receiver.ServeHTTP(reply, incoming); c.isCut() {
		return nil, errLink
	}
	return reply.Result(), nil
}

func (c *command) isCut() bool { return c.cutAt > 0 && c.bytes.Load() >= c.cutAt }

type meteredBody struct {
	io.Reader
	command *command
}

func (b meteredBody) Read(buffer []byte) (int, error) {
	if b.command.isCut() {
		return 0, errLink
	}
	if b.command.cutAt > 0 {
		buffer = buffer[:min(int64(len(buffer)), b.command.cutAt-b.command.bytes.Load())]
	}
	n, err := b.Reader.Read(buffer)
	b.command.bytes.Add(int64(n))
	return n, err
}

func (c *command) tree(t testingT, path string) *Tree {
	t.Helper()
	tree, err := c.Tree(path)
	must(t, err)
	return tree
}

// sendTree returns the tree's path on the server.
func (c *command) sendTree(t *testing.T, path string) string {
	t.Helper()
	tree := c.tree(t, path)
	must(t, c.Send(t.Context(), Payload{Trees: []*Tree{tree}}))
	return TreePath(string(c.receiver.store), tree.Digest)
}

// noise does not compress.
func noise(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content) // it never fails
	return content
}

func write(t testingT, path string, content []byte) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, content, 0o644))
	return path
}

// describe has a line for each entry of a tree, by its name.
func describe(t testingT, root string) map[string]string {
	t.Helper()
	lines := map[string]string{}
	must(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		line := info.Mode().String()
		switch info.Mode().Type() {
		case fs.ModeSymlink:
			line, err = os.Readlink(path)
		case 0:
			var content []byte
			content, err = os.ReadFile(path)
			line = fmt.Sprint(line, " ", sumOf(content))
		}
		lines[path[len(root):]] = line
		return err
	}))
	return lines
}

func names(t testingT, dir string) (found []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, e := range entries {
		found = append(found, e.Name())
	}
	return found
}
