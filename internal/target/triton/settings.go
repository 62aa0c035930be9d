package triton

import (
	"cmp"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
	"tutti/internal/target/triton/cloudapi"
)

// login is what may stand in a path and between the quotes of a signature's key id.
var login = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@-]*$`)

// Resolve finds a data centre from a target's settings, and for those that it lacks from the variables of Triton's
// own tools. It contacts no one.
func Resolve(settings stack.Target, env proc.Env) (*target.Connection, error) {
	variable := func(name string) string { return cmp.Or(env.Get("TRITON_"+name), env.Get("SDC_"+name)) }
	at := &target.DataCentre{Target: settings.Name, Account: cmp.Or(settings.Account, variable("ACCOUNT"))}
	// What the variables say of one account or data centre says nothing of another.
	if at.Account == variable("ACCOUNT") || variable("ACCOUNT") == "" {
		at.User = variable("USER")
	}
	var err error
	if at.URL, err = cloudURL(cmp.Or(settings.URL, variable("URL"))); err != nil {
		return nil, err
	}
	usual, _ := cloudURL(variable("URL")) // without one, the variables are about this data centre
	sameCentre := usual == "" || usual == at.URL
	at.Insecure = sameCentre && (slices.Contains([]string{"1", "true"}, variable("TLS_INSECURE")) || variable("TLS_INSECURE") == "" && env.Get("SDC_TESTING") != "")
	switch {
	case at.Account == "":
		return nil, stack.Invalidf("which Triton account is it? Set TRITON_ACCOUNT, or give the target an account")
	case !login.MatchString(at.Account):
		return nil, stack.Invalidf("%q cannot be a Triton account; give its login name", at.Account)
	case at.User != "" && !login.MatchString(at.User):
		return nil, stack.Invalidf("TRITON_USER: %q cannot be a user of an account; give its login name", at.User)
	}
	if at.KeyFile, at.KeyID = settings.KeyFile, settings.KeyID; at.KeyFile+at.KeyID == "" {
		at.KeyFile, at.KeyID = variable("KEY_FILE"), variable("KEY_ID")
	} else if at.KeyFile == "" && hasID(variable("KEY_FILE"), at.KeyID) {
		at.KeyFile = variable("KEY_FILE")
	}
	if err := settleKey(at, env); err != nil {
		return nil, err
	}

	host, certificates := settings.DockerHost, settings.CertPath
	if sameCentre && (variable("ACCOUNT") == "" || variable("ACCOUNT") == at.Account) {
		host, certificates = cmp.Or(host, variable("DOCKER_HOST")), cmp.Or(certificates, variable("CERT_PATH"))
		// DOCKER_HOST is most often this machine's engine. It is Triton's where `triton env` has set it.
		if path := env.Get("DOCKER_CERT_PATH"); tritonsCertificates.MatchString(path) {
			host, certificates = cmp.Or(host, env.Get("DOCKER_HOST")), cmp.Or(certificates, path)
		}
	}
	connection, err := dockerEndpoint(host, certificates, at.Insecure, env)
	if err != nil {
		return nil, err
	}
	connection.Triton = at
	return &connection, nil
}

var tritonsCertificates = regexp.MustCompile(`/\.(triton|sdc)/docker/`)

// cloudURL spells an address in one way, since it tells stacks apart.
func cloudURL(written string) (string, error) {
	if written == "" {
		return "", stack.Invalidf("where is Triton's CloudAPI? Set TRITON_URL, as `eval \"$(triton env)\"` does, or give the target a url")
	}
	address, err := url.Parse(written)
	switch {
	case err == nil && address.User != nil:
		return "", stack.Invalidf("CloudAPI's URL holds a user or a password, which would be stored and shown; leave that out")
	case err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http" || address.RawQuery+address.Fragment != "":
		return "", stack.Invalidf("%q is no URL of a CloudAPI; write it as in https://us-east-1.api.example.com", written)
	case address.Scheme == "http" && address.Hostname() != "localhost" && !net.ParseIP(address.Hostname()).IsLoopback():
		return "", stack.Invalidf("over %s anyone on the way could repeat a signed request; use https", written)
	}
	if address.Host = strings.ToLower(address.Host); address.Scheme == "https" {
		address.Host = strings.TrimSuffix(address.Host, ":443")
	}
	return strings.TrimRight(address.String(), "/"), nil
}

func hasID(file, id string) bool {
	public, _, err := cloudapi.ReadKey(file)
	return err == nil && cloudapi.HasID(public, id)
}

// settleKey prefers a file that needs no passphrase to the agent, which a daemon may outlive.
func settleKey(at *target.DataCentre, env proc.Env) (err error) {
	if at.KeyFile+at.KeyID == "" {
		return stack.Invalidf("which key signs for the Triton account %s? Set TRITON_KEY_ID to the fingerprint of one in the SSH agent, or TRITON_KEY_FILE, or give the target a key_id or key_file", at.Account)
	}
	if at.KeyFile == "" {
		at.KeyFile = findKey(filepath.Join(env.Get("HOME"), ".ssh"), at.KeyID)
	}
	if at.KeyFile != "" {
		if at.KeyFile, err = filepath.Abs(at.KeyFile); err != nil {
			return err
		}
		public, signer, err := cloudapi.ReadKey(at.KeyFile)
		if err != nil {
			return stack.Invalidf("the key for Triton: %v", err)
		}
		if at.KeyID != "" && !cloudapi.HasID(public, at.KeyID) {
			return stack.Invalidf("the key in %s has the id %s, not %s; leave the key id out, since the file gives it", at.KeyFile, cloudapi.Fingerprint(public), at.KeyID)
		}
		if at.KeyID = cloudapi.Fingerprint(public); signer != nil {
			return nil
		}
	}
	if at.Agent = env.Get("SSH_AUTH_SOCK"); at.Agent == "" {
		return stack.Invalidf("the key %s needs the SSH agent, and SSH_AUTH_SOCK is not set; start one and run ssh-add, or name a key file that has no passphrase", at.KeyID)
	}
	at.Agent, err = filepath.Abs(at.Agent)
	return err
}

// findKey goes by the public halves, and so reads no private key but the one that is meant.
func findKey(dir, id string) string {
	entries, _ := os.ReadDir(dir) // the agent may have it
	for _, entry := range entries {
		private, isPublic := strings.CutSuffix(filepath.Join(dir, entry.Name()), ".pub")
		if !isPublic {
			continue
		}
		data, _ := os.ReadFile(private + ".pub") // which then does not parse
		if public, _, _, _, err := ssh.ParseAuthorizedKey(data); err == nil && cloudapi.HasID(public, id) && hasID(private, id) {
			return private
		}
	}
	return ""
}

func dockerEndpoint(host, certificates string, insecure bool, env proc.Env) (target.Connection, error) {
	if host == "" {
		return target.Connection{}, nil
	}
	own := proc.Env{"HOME=" + env.Get("HOME"), "DOCKER_CONFIG=" + env.Get("DOCKER_CONFIG"), "DOCKER_HOST=" + host, "DOCKER_API_VERSION=" + docker.TritonAPI}
	if certificates != "" {
		if own = own.With("DOCKER_CERT_PATH="+certificates, "DOCKER_TLS=1"); !insecure {
			own = own.With("DOCKER_TLS_VERIFY=1")
		}
	}
	connection, err := docker.Resolve("", own)
	address, parseErr := url.Parse(connection.Host)
	switch {
	case err != nil:
		return connection, err
	case parseErr != nil || address.Scheme != "unix" && (address.Scheme != "tcp" || address.Port() == "" || address.User != nil):
		return connection, stack.Invalidf("%q is no Docker endpoint; write it as in tcp://us-east-1.docker.example.com:2376", host)
	case connection.TLS && (connection.CertFile == "" || connection.KeyFile == ""):
		return connection, stack.Invalidf("%s lacks cert.pem or key.pem for Triton's Docker endpoint; `triton profile docker-setup` makes them", certificates)
	case !connection.TLS && address.Scheme == "tcp" && address.Hostname() != "localhost" && !net.ParseIP(address.Hostname()).IsLoopback():
		return connection, stack.Invalidf("Triton's Docker endpoint %s needs a certificate; set cert_path or TRITON_CERT_PATH to the folder that `triton profile docker-setup` makes", host)
	}
	return connection, nil
}
