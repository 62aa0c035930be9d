// Package remote fetches Compose files from Git repositories and OCI registries into the state folder.
package remote

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"tutti/internal/host/home"
	"tutti/internal/host/proc"
)

// Fetcher fetches as one user.
type Fetcher struct {
	Home home.Dir
	Env  proc.Env
	// Insecure names the registries that may be reached by plain HTTP, beside those on loopback.
	Insecure []string
	// Cached takes the version that an address last led to, if there is one, and asks no server.
	Cached bool
}

// source is a parsed address.
type source interface {
	// repository is the same for all versions, and reference tells which is wanted. Neither holds a credential.
	repository() string
	reference() string
	// resolve returns the commit or the digest that the reference stands for now.
	resolve(context.Context, Fetcher) (version string, _ error)
	// download fills a folder. It returns another version if the reference has moved meanwhile.
	download(ctx context.Context, f Fetcher, version, dir string) (string, error)
}

// IsAddress reports whether a file is named by an address, and not by a path.
func IsAddress(name string) bool {
	return strings.Contains(name, "://") || scpLike.MatchString(name) || strings.HasPrefix(name, gitHub)
}

var userInfo = regexp.MustCompile(`(https?://)[^/\s]*@`)

// Shown hides the credentials of the addresses in a text.
func Shown(text string) string { return userInfo.ReplaceAllString(text, "$1") }

// Fetch returns the folder of an address's copy, and the file or folder within it that the address names.
func (f Fetcher) Fetch(ctx context.Context, address string) (root, named string, err error) {
	s, within, err := f.parse(address)
	if err != nil {
		return "", "", err
	}
	if root, err = f.copyOf(ctx, s); err != nil {
		return "", "", err
	}
	return root, filepath.Join(root, within), nil
}

func (f Fetcher) parse(address string) (s source, within string, err error) {
	variable := "COMPOSE_EXPERIMENTAL_GIT_REMOTE"
	if reference, isOCI := strings.CutPrefix(address, "oci://"); isOCI {
		variable = "COMPOSE_EXPERIMENTAL_OCI_REMOTE"
		s, err = parseArtefact(reference, f.Insecure)
	} else {
		s, within, err = parseGit(address)
	}
	if on, _ := strconv.ParseBool(f.Env.Get(variable)); !on && f.Env.Get(variable) != "" {
		return nil, "", fmt.Errorf("%s turns such addresses off; unset it", variable)
	}
	return s, within, err
}

var versionName = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// copyOf never changes or deletes a version's folder, since containers may mount it and keep data there.
func (f Fetcher) copyOf(ctx context.Context, s source) (string, error) {
	dir := f.Home.Remote(idOf(s.repository()))
	latest := filepath.Join(dir, "ref-"+idOf(s.reference()))
	has := func(version string) bool {
		_, err := os.Stat(filepath.Join(dir, version))
		return versionName.MatchString(version) && err == nil
	}
	known, _ := os.ReadFile(latest) // without it, the server is asked
	if f.Cached && has(string(known)) {
		return filepath.Join(dir, string(known)), nil
	}
	version, err := s.resolve(ctx, f)
	if err == nil && !has(version) {
		version, err = f.add(ctx, s, dir, version)
	}
	if err == nil && version != string(known) {
		err = f.Home.Explain(home.ReplaceFile(latest, []byte(version)))
	}
	return filepath.Join(dir, version), err
}

// add moves a download into place only when it is whole.
func (f Fetcher) add(ctx context.Context, s source, dir, version string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", f.Home.Explain(err)
	}
	draft, err := os.MkdirTemp(dir, "draft")
	if err != nil {
		return "", f.Home.Explain(err)
	}
	defer os.RemoveAll(draft)
	if version, err = s.download(ctx, f, version, draft); err != nil {
		return "", err
	}
	// Any user of a container may have to enter it. The state folder keeps out those of this machine.
	if err = os.Chmod(draft, 0o755); err == nil {
		err = os.Rename(draft, filepath.Join(dir, version))
	}
	if errors.Is(err, os.ErrExist) { // another command was faster
		err = nil
	}
	return version, err
}

func idOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}
