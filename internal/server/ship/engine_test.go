package ship

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"tutti/internal/parallel"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// engines are the laptop's, and a second one. That is the lab's server's, unless TUTTI_TEST_SERVER_ENGINE has the
// address of another, as for a trial between two kinds of engine.
type engines struct {
	testServer
	laptop target.Connection
	// repository is the test's own.
	repository string
}

func lack(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("TUTTI_TEST_NO_SKIP") != "" {
		t.Fatal("needs ", what)
	}
	t.Skip("needs ", what)
}

func newEngines(t *testing.T) engines {
	t.Parallel()
	e := engines{testServer: newServer(t), repository: "tutti-test-" + strings.ToLower(rand.Text()[:10])}
	var err error
	e.laptop, err = docker.Resolve("", os.Environ())
	must(t, err)
	if e.engine.Host = os.Getenv("TUTTI_TEST_SERVER_ENGINE"); e.engine.Host == "" {
		e.engine.Host = forwardEngine(t)
	}
	t.Cleanup(func() {
		for _, engine := range []target.Connection{e.laptop, e.engine} {
			listed, _ := dockerOn(engine, "images", "--format={{.Repository}}:{{.Tag}}").Output() // what stays has a name of its own
			own := slices.DeleteFunc(strings.Fields(string(listed)), func(name string) bool { return !strings.Contains(name, e.repository) })
			_ = dockerOn(engine, append([]string{"rmi"}, own...)...).Run()
		}
	})
	return e
}

func forwardEngine(t *testing.T) string {
	if os.Getenv("LAB_SERVER") == "" {
		lack(t, "a second engine: `lab/lab up server`")
	}
	dir, err := os.MkdirTemp("", "ship") //nolint:usetesting // a socket's path must be short
	must(t, err)
	socket := filepath.Join(dir, "engine")
	ssh := exec.Command("ssh", "-N", "-o", "ExitOnForwardFailure=yes", "-L", socket+":/run/docker.sock", os.Getenv("LAB_SERVER"))
	ssh.Stderr = os.Stderr
	must(t, ssh.Start())
	ended := make(chan error, 1)
	go func() { ended <- ssh.Wait() }()
	t.Cleanup(func() { must(t, errors.Join(ssh.Process.Kill(), os.RemoveAll(dir))) })
	for {
		if conn, err := net.Dial("unix", socket); err == nil {
			conn.Close()
			return "unix://" + socket
		}
		select {
		case err := <-ended:
			t.Fatal("ssh ended: ", err)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func dockerOn(engine target.Connection, args ...string) *exec.Cmd {
	return exec.Command("docker", append([]string{"--host", engine.Host}, args...)...)
}

func run(t *testing.T, engine target.Connection, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := dockerOn(engine, args...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("docker %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func (e engines) command(t *testing.T) *command {
	c := e.testServer.command(t)
	c.Engine, c.CacheDir = e.laptop, t.TempDir()
	return c
}

func (c *command) image(t *testing.T, source string) *Image {
	t.Helper()
	image, err := c.Image(t.Context(), source, "")
	if must(t, err); image == nil {
		t.Fatalf("the laptop lacks %s", source)
	}
	return image
}

// send sends images by a command of its own, and fails if that takes more bytes than limit.
func (e engines) send(t *testing.T, limit int64, sources ...string) *Image {
	t.Helper()
	c := e.command(t)
	defer c.end()
	var payload Payload
	for _, source := range sources {
		payload.Images = append(payload.Images, c.image(t, source))
	}
	must(t, c.Send(t.Context(), payload))
	if c.bytes.Load() > limit {
		t.Errorf("%v took %d bytes, not %d at most", sources, c.bytes.Load(), limit)
	}
	return payload.Images[0]
}

// onServer returns an image's id there, or "".
func (e engines) onServer(t *testing.T, name string) string {
	t.Helper()
	id, err := open(t, e.engine).ImageID(t.Context(), name)
	must(t, err)
	return id
}

func open(t *testing.T, connection target.Connection) *docker.Driver {
	engine, err := docker.New(connection, "", nil)
	must(t, err)
	t.Cleanup(engine.Close)
	return engine
}

// uniqueNoise is noise that no other run has left on an engine.
func uniqueNoise(size int) []byte {
	content := make([]byte, size)
	rand.Read(content)
	return content
}

// made describes an image that is loaded, which costs far less than a build.
type made struct {
	tag, architecture string
	created           time.Time
	// files has the content of each layer's one file.
	files [][]byte
}

func (e engines) load(t *testing.T, m made) string {
	t.Helper()
	config := ocispec.Image{Created: &m.created, Platform: ocispec.Platform{OS: "linux", Architecture: cmp.Or(m.architecture, runtime.GOARCH)}, RootFS: ocispec.RootFS{Type: "layers"}}
	var layers []docker.Blob
	for _, content := range m.files {
		var buffer bytes.Buffer
		archive := tar.NewWriter(&buffer)
		must(t, archive.WriteHeader(&tar.Header{Name: sumOf(content).String(), Size: int64(len(content)), Mode: 0o644}))
		_, err := archive.Write(content)
		must(t, cmp.Or(err, archive.Close()))
		descriptor := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: digest.FromBytes(buffer.Bytes()), Size: int64(buffer.Len())}
		layers = append(layers, docker.Blob{Descriptor: descriptor, Content: io.NewSectionReader(bytes.NewReader(buffer.Bytes()), 0, descriptor.Size)})
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, descriptor.Digest)
	}
	encoded, err := json.Marshal(config)
	must(t, err)
	name := e.repository + ":" + m.tag
	must(t, open(t, e.laptop).ImportImage(t.Context(), name, encoded, layers))
	return name
}

// wantWhole reads every layer back from the server.
func (e engines) wantWhole(t *testing.T, image *Image) {
	t.Helper()
	engine := open(t, e.engine)
	content, err := engine.ImageContent(t.Context(), image.Name, "")
	if must(t, err); !slices.Equal(content.DiffIDs, image.content.DiffIDs) {
		t.Fatalf("%s has the layers %v on the server, not %v", image.Name, content.DiffIDs, image.content.DiffIDs)
	}
	export, err := engine.ExportImage(content, t.TempDir())
	must(t, err)
	defer export.Close()
	defer export.Release(t.Context())
	_, _, err = export.Read(t.Context(), content.DiffIDs)
	must(t, err)
}

const (
	megabyte = 1 << 20
	// overhead is more than the messages and a small layer take.
	overhead = 20_000
)

func TestEngineGetsOnlyTheLayersOfABuildThatItLacks(t *testing.T) {
	e, dir := newEngines(t), t.TempDir()
	run(t, e.engine, "pull", "busybox")
	write(t, filepath.Join(dir, "large"), uniqueNoise(megabyte))
	build := func(line, interval string) {
		write(t, filepath.Join(dir, "app"), []byte(line))
		write(t, filepath.Join(dir, "Dockerfile"), []byte("FROM busybox\nCOPY large /\nCOPY app /\nHEALTHCHECK --interval="+interval+" CMD true\n"))
		// Each keeps a tag, or containerd may collect the last build's snapshots while it unpacks the next onto them.
		run(t, e.laptop, "build", "--tag", e.repository, "--tag", e.repository+":"+rand.Text(), dir)
	}
	// Each lab makes a busybox of its own, so that of another kind of engine has to travel.
	limit := int64(megabyte + overhead)
	if layers := "--format={{.RootFS.Layers}}"; os.Getenv("TUTTI_TEST_SERVER_ENGINE") != "" {
		if run(t, e.laptop, "pull", "busybox"); run(t, e.laptop, "inspect", layers, "busybox") != run(t, e.engine, "inspect", layers, "busybox") {
			limit += 2 * megabyte
		}
	}
	build("one", "1h")
	first := e.send(t, limit, e.repository)
	id := e.onServer(t, first.Name)

	build("one", "1h")
	c := e.command(t)
	again := c.image(t, e.repository)
	must(t, c.Send(t.Context(), Payload{Images: []*Image{again}}))
	if again.Name != first.Name || c.requests.Load() != 1 {
		t.Errorf("a rebuild of %s is %s, and took %d round trips", first.Name, again.Name, c.requests.Load())
	}
	if build("one", "2h"); c.image(t, e.repository).Name == first.Name {
		t.Error("another health check has the same name")
	}

	build("two", "2h")
	second := e.send(t, overhead, e.repository)
	if got := run(t, e.engine, "run", "--rm", "--network=none", second.Name, "sh", "-c", "cat /app; wc -c </large"); got != "two1048576" {
		t.Errorf("the container says %q", got)
	}
	if got, err := open(t, e.engine).ImageContent(t.Context(), second.Name, ""); err != nil || got.Digest != second.content.Digest {
		t.Errorf("the server's image has other content than the laptop's: %v", err)
	}
	if e.wantWhole(t, second); e.onServer(t, first.Name) != id {
		t.Error("the first image has changed")
	}
	for name, want := range map[string]bool{e.repository: true, e.repository + ":absent": false} {
		if got, err := c.OnlyLocal(t.Context(), name); err != nil || got != want {
			t.Errorf("whether only the laptop has %s is %t: %v", name, got, err)
		}
	}
}

func TestEngineTellsAPulledImageFromOneThatWasNamedHere(t *testing.T) {
	e := newEngines(t)
	if os.Getenv("LAB_REGISTRY") == "" {
		lack(t, "the lab's registry")
	}
	loaded, pulled := e.load(t, made{tag: "1", files: [][]byte{uniqueNoise(100)}}), os.Getenv("LAB_REGISTRY")+"/"+e.repository
	for _, args := range [][]string{{"tag", loaded, pulled}, {"push", pulled}, {"rmi", loaded, pulled}, {"pull", pulled}, {"tag", pulled, e.repository}} {
		run(t, e.laptop, args...)
	}
	c := e.command(t)
	for range 2 { // the second time from the cache
		for name, want := range map[string]bool{pulled: false, pulled + ":latest": false, e.repository: true} {
			if got, err := c.OnlyLocal(t.Context(), name); err != nil || got != want {
				t.Errorf("whether only the laptop has %s is %t: %v", name, got, err)
			}
		}
	}
}

func TestEngineResumesALargeLayerAndReusesItAnywhere(t *testing.T) {
	e, large, small := newEngines(t), uniqueNoise(17*megabyte), uniqueNoise(100) // large enough for an excerpt
	source := e.load(t, made{tag: "1", files: [][]byte{small, large, small}})
	c := e.command(t)
	c.cutAt = 10 * megabyte
	var reports []Progress
	c.Progress = func(p Progress) { reports = append(reports, p) }
	image := c.image(t, source)
	if err := c.Send(t.Context(), Payload{Images: []*Image{image}}); !errors.Is(err, ErrCut) || e.onServer(t, image.Name) != "" {
		t.Fatalf("a cut gave %v, or left an image", err)
	}
	if !slices.ContainsFunc(reports, func(p Progress) bool { return p.Image == source && p.Stage == Sending && p.Total > 17*megabyte }) {
		t.Errorf("the progress was %v", reports)
	}
	e.send(t, 7*megabyte+lostAtACut+overhead, source)
	moved := e.load(t, made{tag: "2", files: [][]byte{uniqueNoise(100), large}})
	e.wantWhole(t, e.send(t, overhead, moved))

	// The image that the server remembers for the lowest layer has gone.
	run(t, e.engine, "rmi", image.Name)
	e.wantWhole(t, e.send(t, overhead, source))
	if left := names(t, filepath.Join(e.dir, blobsDir)); len(left) > 0 {
		t.Errorf("the server still has the blobs %v", left)
	}
}

func TestEngineGetsASharedLayerOnce(t *testing.T) {
	e, shared := newEngines(t), uniqueNoise(megabyte)
	e.wantWhole(t, e.send(t, megabyte+overhead,
		e.load(t, made{tag: "web", files: [][]byte{shared, uniqueNoise(100)}}), e.load(t, made{tag: "worker", files: [][]byte{shared, uniqueNoise(100)}})))
}

func TestEngineKeepsTheIDOfAnImageThatTwoSendAtOnce(t *testing.T) {
	e, files := newEngines(t), [][]byte{uniqueNoise(megabyte)}
	commands, images, ids := make([]*command, 2), make([]*Image, 2), make([]string, 2)
	for i := range commands {
		commands[i] = e.command(t)
		images[i] = commands[i].image(t, e.load(t, made{tag: string(rune('a' + i)), created: time.Unix(int64(i), 0), files: files}))
	}
	engine := open(t, e.engine)
	must(t, parallel.Range(2, func(i int) (err error) {
		if err = commands[i].SendMissing(t.Context(), Payload{Images: images[i : i+1]}); err == nil {
			ids[i], err = engine.ImageID(t.Context(), images[i].Name)
		}
		return err
	}))
	if images[0].Name != images[1].Name || ids[0] == "" || ids[0] != ids[1] {
		t.Errorf("%s has the id %q, and %s has %q", images[0].Name, ids[0], images[1].Name, ids[1])
	}
}

func TestEngineGetsALayerThatItLosesDuringTheTransfer(t *testing.T) {
	e, base := newEngines(t), uniqueNoise(1000)
	first := e.send(t, overhead, e.load(t, made{tag: "1", files: [][]byte{base}}))
	c := e.command(t)
	c.before = func(route string) {
		if route == routeImage && e.onServer(t, first.Name) != "" {
			run(t, e.engine, "rmi", first.Name)
		}
	}
	second := c.image(t, e.load(t, made{tag: "2", files: [][]byte{base, uniqueNoise(100)}}))
	must(t, c.Send(t.Context(), Payload{Images: []*Image{second}}))
	e.wantWhole(t, second)
}

// Only the containerd store has blobs to lose. The others load this at the first attempt.
func TestEngineGetsALayerOfWhichItHasLostTheBlob(t *testing.T) {
	e, base := newEngines(t), uniqueNoise(1000)
	first := e.send(t, overhead, e.load(t, made{tag: "1", files: [][]byte{base}}))
	known := store(e.dir).knownDonors()
	i := slices.IndexFunc(known, func(d *donor) bool { return slices.Equal(d.Content.DiffIDs, first.content.DiffIDs) })
	known[i].Blobs[0].Digest = digest.FromString("lost")
	store(e.dir).saveDonor(known[i])
	e.wantWhole(t, e.send(t, overhead, e.load(t, made{tag: "2", files: [][]byte{base, uniqueNoise(100)}})))
}

func TestEngineRefusesAnImageOfAnotherPlatform(t *testing.T) {
	e := newEngines(t)
	c := e.command(t)
	image := c.image(t, e.load(t, made{tag: "1", architecture: "s390x", files: [][]byte{uniqueNoise(100)}}))
	if _, err := c.Missing(t.Context(), Payload{Images: []*Image{image}}); err == nil || !strings.Contains(err.Error(), "is for linux/s390x, but the server runs linux/"+runtime.GOARCH) {
		t.Errorf("got %v", err)
	}
}

func TestEngineLosesOnlyTheSentImagesThatNothingNeeds(t *testing.T) {
	e := newEngines(t)
	var sent []string
	for _, tag := range []string{"old", "current", "running", "named"} {
		sent = append(sent, e.send(t, overhead, e.load(t, made{tag: tag, files: [][]byte{uniqueNoise(100)}})).Name)
	}
	// The server's engine does not see the tree, but need not while the container only exists.
	c := e.command(t)
	mounted := c.sendTree(t, write(t, filepath.Join(t.TempDir(), "config"), []byte(e.repository)))
	c.end()
	container := run(t, e.engine, "create", "--network=none", "--volume=/tmp/"+filepath.Base(mounted)+":/config:ro", sent[2], "none")
	t.Cleanup(func() { run(t, e.engine, "rm", container) })
	byHand := e.repository + ":" + tagPrefix + "by-hand"
	run(t, e.engine, "tag", sent[3], byHand)

	e.prune(t, append(sent, mounted)...)
	e.prune(t, "docker.io/library/"+sent[1])
	for name, want := range map[string]bool{sent[0]: false, sent[1]: true, sent[2]: true, sent[3]: false, byHand: true} {
		if got := e.onServer(t, name) != ""; got != want {
			t.Errorf("whether the server has %s is %t", name, got)
		}
	}
	if !exists(mounted) {
		t.Error("a tree that a container mounts has gone")
	}
}
