package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// An older engine drops or refuses the newer fields, so here both tools are told that the engine is new, and
// what they ask for is compared instead of what it makes.
func TestParityOfRequestsToANewEngine(t *testing.T) {
	p := parity{compose: needCompose(t), flags: []string{"--profile", "*"}}
	engine := newRequestRecorder(t, needEngineSocket(t), "1.52")
	t.Parallel()
	p.project = newDockerProject(t)
	must(t, os.CopyFS(p.dir, os.DirFS("testdata/every-field")))
	// The other test of these files runs beside this one.
	p.write("compose.yaml", strings.NewReplacer("10.213.21.", "10.213.22.", "fd00:213:21:", "fd00:213:22:").Replace(p.read("compose.yaml")))
	p.project = p.with("FROM_SHELL=shell", "TOKEN=sesame", "DOCKER_HOST="+engine.host, "DOCKER_CONFIG="+p.path("docker"))

	asked := func(tool func(...string) result) jsonObject {
		defer func() { tool("down", "-v").exits(0) }()
		tool("up", "--no-start", "--no-build").exits(0)
		return engine.take()
	}
	want, got := asked(p.byCompose), asked(p.byTutti)
	if objectAt(want, p.name+"-unusual-1", "HostConfig", "Annotations") == nil {
		t.Fatalf("Compose sent no newer field: %v", want)
	}
	for _, request := range objectsAt(want) {
		dropComposeQuirks(objectsAt(request, "NetworkingConfig", "EndpointsConfig"))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("requests (-Compose +tutti):\n%s", diff)
	}
}

// requestRecorder stands before the engine and claims another API version. It keeps each request to create a
// container, and has the engine make a bare one in its place.
type requestRecorder struct {
	host     string
	mu       sync.Mutex
	requests jsonObject
}

func newRequestRecorder(t *testing.T, socket, version string) *requestRecorder {
	r := &requestRecorder{requests: jsonObject{}}
	versioned := regexp.MustCompile(`^/v[0-9.]+`)
	server := httptest.NewServer(&httputil.ReverseProxy{
		ErrorLog: log.New(io.Discard, "", 0),
		Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		}},
		Rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			out.URL.Scheme, out.URL.Host, out.URL.Path = "http", "engine", versioned.ReplaceAllString(out.URL.Path, "")
			if out.URL.Path == "/containers/create" {
				bare := r.record(out.URL.Query().Get("name"), out.Body)
				out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(bare)), int64(len(bare))
			}
		},
		ModifyResponse: func(response *http.Response) error {
			response.Header.Set("Api-Version", version)
			if response.Request.URL.Path == "/version" {
				_ = response.Body.Close()
				response.Header.Del("Content-Length")
				response.Body = io.NopCloser(strings.NewReader(fmt.Sprintf(`{"ApiVersion": %q}`, version)))
			}
			return nil
		},
	})
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	r.host = "tcp://" + server.Listener.Addr().String()
	return r
}

func (r *requestRecorder) record(name string, body io.Reader) (bare []byte) {
	text, _ := io.ReadAll(body)
	var request jsonObject
	_ = json.Unmarshal([]byte(longID.ReplaceAllString(string(text), `"$1<id>"`)), &request) // a bad one shows as a difference
	var kept struct {
		Image  string
		Labels map[string]string
	}
	_ = json.Unmarshal(text, &kept)
	bare, _ = json.Marshal(kept)
	r.mu.Lock()
	defer r.mu.Unlock()
	normalizeInspected("container", jsonObject{"Config": request, "HostConfig": request["HostConfig"]}, nil)
	r.requests[name] = withoutEmpty(request)
	return bare
}

func (r *requestRecorder) take() jsonObject {
	r.mu.Lock()
	defer r.mu.Unlock()
	taken := r.requests
	r.requests = jsonObject{}
	return taken
}

// withoutEmpty drops the fields that are null, false, 0 or "": the two tools' client libraries differ in which
// of those they write out.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case jsonObject:
		maps.DeleteFunc(value, func(_ string, child any) bool {
			return slices.ContainsFunc([]any{nil, false, 0.0, ""}, func(empty any) bool { return withoutEmpty(child) == empty })
		})
	case []any:
		for _, child := range value {
			withoutEmpty(child)
		}
	}
	return value
}
