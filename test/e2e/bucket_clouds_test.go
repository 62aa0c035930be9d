package e2e

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// The clouds of these tests are real servers on loopback, behind a front that adds what only Amazon and Google have.

const (
	adminKey, adminSecret   = "AKIATESTADMIN", "admin-secret-of-the-test"
	readerKey, readerSecret = "AKIATESTREADER", "reader-secret-of-the-test"
	awsAccount              = "123456789012"
	googleToken             = "ya29.token-of-the-test"
)

// serveOnLoopback runs a program until the test ends, and returns when a URL of it answers.
func serveOnLoopback(t *testing.T, ready, program string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		lacks(t, "the program "+program)
	}
	command := exec.Command(program, args...)
	command.Dir = t.TempDir()
	command.Env = []string{"HOME=" + command.Dir, "AWS_EC2_METADATA_DISABLED=true"}
	server := (&project{t: t}).startCommand(command)
	eventually(t, func() error {
		select {
		case <-server.done:
			t.Fatalf("%s has ended:\n%s", program, server.stderr.String())
		default:
		}
		_, err := answerOf(http.DefaultClient, ready)
		return err
	})
}

func startSeaweedFS(t *testing.T) (endpoint string) {
	t.Helper()
	identities := filepath.Join(t.TempDir(), "s3.json")
	must(t, os.WriteFile(identities, fmt.Appendf(nil, `{"identities": [
		{"name": "admin", "actions": ["Admin"], "credentials": [{"accessKey": %q, "secretKey": %q}]},
		{"name": "reader", "actions": ["Read", "List", "Tagging"], "credentials": [{"accessKey": %q, "secretKey": %q}]}]}`,
		adminKey, adminSecret, readerKey, readerSecret), 0o600))
	args := strings.Fields("server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.peers=none -master.telemetry=false -volume.max=100 -volume.minFreeSpace=1MiB -s3 -s3.port.iceberg=0 -s3.allowDeleteBucketNotEmpty=false")
	var master string
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		port := strconv.Itoa(freePort(t))
		args, endpoint = append(args, "-"+flag+"="+port), "http://127.0.0.1:"+port
		master = cmp.Or(master, endpoint)
		t.Cleanup(func() {
			sockets, _ := filepath.Glob("/tmp/seaweedfs-*-" + port + ".sock")
			for _, socket := range sockets {
				os.RemoveAll(socket)
			}
		})
	}
	serveOnLoopback(t, endpoint+"/healthz", "weed", append(args, "-s3.config="+identities)...)
	// The gateway answers before there is anywhere to put an object.
	eventually(t, func() error {
		status, err := answerOf(&http.Client{Timeout: timeout}, master+"/dir/status")
		if err == nil && !strings.Contains(status, "PublicUrl") {
			return errors.New("no volume server has joined")
		}
		return err
	})
	return endpoint
}

func startFakeGCS(t *testing.T) (endpoint string) {
	t.Helper()
	port := strconv.Itoa(freePort(t))
	endpoint = "http://127.0.0.1:" + port
	serveOnLoopback(t, endpoint+"/storage/v1/b", "fake-gcs-server", "-scheme=http", "-host=127.0.0.1", "-port="+port, "-backend=memory", "-external-url="+endpoint)
	return endpoint
}

// front passes requests on to a server, unless it has an answer of its own.
type front struct {
	url string

	mu sync.Mutex
	// changes are the requests that may have changed something, each with its body.
	changes []string
	answer  func(http.ResponseWriter, *http.Request) (answered bool)
}

// newFront takes the services that the server lacks, whose requests count as no change.
func newFront(t *testing.T, behind string, services func(http.ResponseWriter, *http.Request) (answered bool)) *front {
	t.Helper()
	to, err := url.Parse(behind)
	must(t, err)
	f, proxy := &front{}, httputil.NewSingleHostReverseProxy(to)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.mu.Lock()
		answer := f.answer
		f.mu.Unlock()
		if answer != nil && answer(w, r) || services(w, r) {
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			f.mu.Lock()
			f.changes = append(f.changes, r.Method+" "+r.URL.RequestURI()+" "+string(body))
			f.mu.Unlock()
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *front) answerWith(answer func(http.ResponseWriter, *http.Request) (answered bool)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.answer = answer
}

// refuse answers the requests of a method, or all, whose path and query have some text.
func (f *front) refuse(method, within string, status int, body string) {
	f.answerWith(func(w http.ResponseWriter, r *http.Request) bool {
		if method != "" && r.Method != method || !strings.Contains(r.URL.RequestURI(), within) {
			return false
		}
		http.Error(w, body, status)
		return true
	})
}

// takeChanges returns those since it was last called.
func (f *front) takeChanges() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes := strings.Join(f.changes, "\n")
	f.changes = nil
	return changes
}

// confine gives every command of a project, those of its cleaning up too, a home of its own and nothing of the
// user's clouds. All calls go to one address on loopback, and none to a metadata service.
func (p *project) confine(endpoint string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if prefix, _, _ := strings.Cut(name, "_"); slices.Contains([]string{"AWS", "GOOGLE", "CLOUDSDK", "GCE"}, prefix) {
			p.env = append(p.env, name+"=")
		}
	}
	p.env = append(p.env, "HOME="+p.path("user"), "AWS_EC2_METADATA_DISABLED=true", "NO_GCE_CHECK=true",
		"AWS_ENDPOINT_URL="+endpoint, "AWS_ENDPOINT_URL_S3="+endpoint, "AWS_ENDPOINT_URL_STS="+endpoint, "STORAGE_EMULATOR_HOST="+endpoint)
}

// amazonFront adds STS's GetCallerIdentity, in the shape that the SDK reads.
func amazonFront(t *testing.T, seaweed string) *front {
	t.Helper()
	return newFront(t, seaweed, func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.Header.Get("Authorization"), "/sts/aws4_request") {
			return false
		}
		fmt.Fprintf(w, "<GetCallerIdentityResponse><GetCallerIdentityResult><Account>%s</Account></GetCallerIdentityResult></GetCallerIdentityResponse>", awsAccount)
		return true
	})
}

// useAWS gives the project's user the profiles default and reader.
func (p *project) useAWS(f *front) *project {
	p.confine(f.url)
	const profile = "[%s]\naws_access_key_id = %s\naws_secret_access_key = %s\n"
	p.write("user/.aws/credentials", fmt.Sprintf(profile+profile, "default", adminKey, adminSecret, "reader", readerKey, readerSecret))
	return p
}

func s3Client(endpoint, key, secret string) *s3.Client {
	return s3.New(s3.Options{
		BaseEndpoint: &endpoint, Region: "us-east-1", UsePathStyle: true, Credentials: credentials.NewStaticCredentialsProvider(key, secret, ""),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired, Retryer: aws.NopRetryer{},
	})
}

func putObject(t *testing.T, client *s3.Client, bucket, key, content string) {
	t.Helper()
	_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: strings.NewReader(content)})
	must(t, err)
}

func objectIn(t *testing.T, client *s3.Client, bucket, key string) string {
	t.Helper()
	object, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	must(t, err)
	defer object.Body.Close()
	content, err := io.ReadAll(object.Body)
	must(t, err)
	return string(content)
}

// bucketsOf lists the ones whose names start with the project's.
func (p *project) bucketsOf(client *s3.Client) string {
	p.t.Helper()
	listing, err := client.ListBuckets(p.t.Context(), nil)
	must(p.t, err)
	var names []string
	for _, bucket := range listing.Buckets {
		if strings.HasPrefix(*bucket.Name, p.name) {
			names = append(names, *bucket.Name)
		}
	}
	return strings.Join(names, " ")
}

// googleFront adds the token endpoint, and lets no request through without its token.
func googleFront(t *testing.T, gcs string) *front {
	t.Helper()
	return newFront(t, gcs, func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3599}`, googleToken)
		case r.Header.Get("Authorization") != "Bearer "+googleToken:
			http.Error(w, `{"error": {"code": 401, "message": "Invalid Credentials"}}`, http.StatusUnauthorized)
		default:
			w.Header().Del("Content-Type")
			return false
		}
		return true
	})
}

// useGoogle logs the project's user in, as gcloud would.
func (p *project) useGoogle(f *front) *project {
	p.confine(f.url)
	p.write("user/.config/gcloud/application_default_credentials.json",
		fmt.Sprintf(`{"type": "authorized_user", "client_id": "id", "client_secret": "client-secret", "refresh_token": "refresh-token-of-the-test", "token_uri": %q}`, f.url+"/token"))
	p.write("user/.config/gcloud/configurations/config_default", "[compute]\nproject = other\n[core]\naccount = ada@example.com\nproject = adas-project\n")
	return p
}

func serviceAccountKey(t *testing.T, f *front) string {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	encoded, err := json.Marshal(map[string]string{
		"type": "service_account", "project_id": "robots-project", "client_email": "robot@example.com", "token_uri": f.url + "/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})),
	})
	must(t, err)
	return string(encoded)
}

// statusOf sends a request with no credentials.
func statusOf(t *testing.T, method, url, body string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// storesNone fails if any file of tutti's state holds one of some values.
func (p *project) storesNone(values ...string) {
	p.t.Helper()
	must(p.t, filepath.WalkDir(p.home, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			for _, value := range values {
				if bytes.Contains(data, []byte(value)) {
					return fmt.Errorf("%s holds %s", path, value)
				}
			}
		}
		return nil
	}))
}

func contains(t *testing.T, what, got string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(got, want) {
			t.Fatalf("%s: want %q in:\n%s", what, want, got)
		}
	}
}
