package triton

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target/triton/tritontest"
)

func TestResolve(t *testing.T) {
	home, key := t.TempDir(), tritontest.NewKey(t, "ecdsa256")
	certificates, id := filepath.Join(home, ".triton/docker/acme"), ssh.FingerprintLegacyMD5(key.Public)
	private, err := os.ReadFile(key.File)
	must(t, err)
	for name, content := range map[string][]byte{
		".ssh/id": private, ".ssh/id.pub": ssh.MarshalAuthorizedKey(key.Public), ".triton/docker/acme/cert.pem": nil, ".triton/docker/acme/key.pem": nil,
	} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(home, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(home, name), content, 0o600))
	}
	usual := proc.Env{"HOME=" + home, "SDC_URL=https://DC.example:443/", "SDC_ACCOUNT=old", "TRITON_ACCOUNT=acme", "SDC_KEY_ID=" + id}
	exported := []string{"DOCKER_HOST=tcp://docker.example:2376", "DOCKER_CERT_PATH=" + certificates}
	for name, c := range map[string]struct {
		file stack.TritonAccess
		env  []string
		// want is the place, the key's file and the Docker endpoint, or a part of the error.
		want string
	}{
		"variables":                    {want: "https://dc.example/acme id "},
		"the file first":               {stack.TritonAccess{URL: "https://b.example", Account: "peter", KeyFile: key.File}, nil, "https://b.example/peter id_ecdsa256 "},
		"triton env":                   {env: exported, want: "https://dc.example/acme id tcp://docker.example:2376"},
		"another engine":               {env: []string{"DOCKER_HOST=tcp://127.0.0.1:2375"}, want: "https://dc.example/acme id "},
		"another centre's endpoint":    {stack.TritonAccess{URL: "https://b.example"}, exported, "https://b.example/acme id "},
		"another account's endpoint":   {stack.TritonAccess{Account: "peter"}, exported, "https://dc.example/peter id "},
		"no certificate":               {file: stack.TritonAccess{DockerHost: "tcp://d.example:2376"}, want: "needs a certificate"},
		"an empty folder":              {file: stack.TritonAccess{DockerHost: "tcp://d.example:2376", CertPath: home}, want: "lacks cert.pem"},
		"no port":                      {file: stack.TritonAccess{DockerHost: "https://d.example"}, want: "no Docker endpoint"},
		"no scheme":                    {file: stack.TritonAccess{URL: "dc.example"}, want: "no URL"},
		"plain HTTP":                   {file: stack.TritonAccess{URL: "http://dc.example"}, want: "use https"},
		"a password":                   {file: stack.TritonAccess{URL: "https://a:b@dc.example"}, want: "holds a user or a password"},
		"a quote":                      {file: stack.TritonAccess{Account: `a",x="`}, want: "cannot be a Triton account"},
		"no key":                       {env: []string{"SDC_KEY_ID="}, want: "which key"},
		"a public key":                 {file: stack.TritonAccess{KeyFile: filepath.Join(home, ".ssh/id.pub")}, want: "without .pub"},
		"an id that is not the file's": {file: stack.TritonAccess{KeyFile: key.File, KeyID: "00:11"}, want: "has the id " + id},
	} {
		connection, err := Resolve(stack.Target{TritonAccess: c.file}, usual.With(c.env...))
		if _, invalid := errors.AsType[*stack.InputError](err); err != nil {
			if !invalid || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: %v", name, err)
			}
		} else if got := connection.Place() + " " + filepath.Base(connection.Triton.KeyFile) + " " + connection.Host; got != c.want || connection.SkipVerify || connection.TLS != (connection.Host != "") {
			t.Errorf("%s: got %q, in %+v", name, got, connection)
		}
	}
}
