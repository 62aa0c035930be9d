package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"tutti/internal/dockerauth"
)

// What `docker compose publish` writes. A registry from before OCI 1.1 has the type only in the config's.
const (
	projectType     = "application/vnd.docker.compose.project"
	emptyConfigType = "application/vnd.docker.compose.config.empty.v1+json"
	composeFileType = "application/vnd.docker.compose.file+yaml"
	envFileType     = "application/vnd.docker.compose.envfile"

	fileAnnotation    = "com.docker.compose.file"
	extendsAnnotation = "com.docker.compose.extends"
	envFileAnnotation = "com.docker.compose.envfile"
)

// maxArtefactSize bounds all the files of one artefact.
const maxArtefactSize = 64 << 20

// artefact is a project in a registry.
type artefact struct {
	ref name.Reference
	// puller and found are set once it has been resolved. Only a digest can do without.
	puller *remote.Puller
	found  *remote.Descriptor
}

func parseArtefact(reference string, insecure []string) (*artefact, error) {
	ref, err := name.ParseReference(reference)
	if err == nil && slices.Contains(insecure, ref.Context().RegistryStr()) {
		ref, err = name.ParseReference(reference, name.Insecure)
	}
	if err != nil {
		return nil, errors.New("this is not an artefact's name; write oci://HOST/NAME:TAG, in lower case")
	}
	return &artefact{ref: ref}, nil
}

func (a *artefact) repository() string { return "oci://" + a.ref.Context().Name() }
func (a *artefact) reference() string  { return a.ref.Identifier() }

func (a *artefact) resolve(ctx context.Context, f Fetcher) (string, error) {
	if _, pinned := a.ref.(name.Digest); pinned {
		_, version, _ := strings.Cut(a.ref.Identifier(), ":")
		return version, nil
	}
	if err := a.look(ctx, f); err != nil {
		return "", err
	}
	return a.found.Digest.Hex, nil
}

func (a *artefact) look(ctx context.Context, f Fetcher) error {
	registry := a.ref.Context().RegistryStr()
	keychain, err := dockerauth.Open(dockerauth.ConfigDir(f.Env), f.Env)
	if err != nil {
		return err
	}
	login, err := keychain.Get(ctx, dockerauth.KeyOf(registry))
	if err != nil {
		return err
	}
	auth := authn.Anonymous
	if config := (authn.AuthConfig{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken}); config != (authn.AuthConfig{}) {
		auth = authn.FromConfig(config)
	}
	if a.puller, err = remote.NewPuller(remote.WithAuth(auth), remote.WithTransport(f.transport()), remote.WithUserAgent("tutti")); err != nil {
		return err
	}
	a.found, err = a.puller.Get(ctx, a.ref)
	refusal, answered := errors.AsType[*transport.Error](err)
	switch {
	case err == nil:
		return nil
	case !answered:
		return fmt.Errorf("cannot reach the registry: %w", err)
	case refusal.StatusCode == http.StatusNotFound:
		return errors.New("the registry has no such artefact; check its name and its tag")
	case refusal.StatusCode == http.StatusUnauthorized, refusal.StatusCode == http.StatusForbidden:
		return fmt.Errorf("the registry does not let you read it; check its name, or run `docker login %s`", registry)
	}
	return err
}

func (a *artefact) download(ctx context.Context, f Fetcher, version, dir string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	if a.found == nil {
		if err := a.look(ctx, f); err != nil {
			return "", err
		}
	}
	manifest, err := a.manifest(ctx)
	if err != nil {
		return "", err
	}
	files, left := map[string][][]byte{}, int64(maxArtefactSize)
	for _, layer := range manifest.Layers {
		file, err := fileOf(layer)
		if err != nil {
			return "", err
		} else if file == "" || file != composeFile && files[file] != nil { // several services may share one
			continue
		}
		content, err := a.read(ctx, layer, left)
		if err != nil {
			return "", err
		}
		files[file], left = append(files[file], content), left-int64(len(content))
	}
	for file, documents := range files {
		if err := os.WriteFile(filepath.Join(dir, file), bytes.Join(documents, []byte("\n---\n")), 0o644); err != nil {
			return "", err
		}
	}
	return version, nil
}

// manifest looks through the index that `publish --app` puts a project in, beside its images.
func (a *artefact) manifest(ctx context.Context) (*v1.Manifest, error) {
	found := a.found
	if found.MediaType.IsIndex() {
		index, err := v1.ParseIndexManifest(bytes.NewReader(found.Manifest))
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(index.Manifests, func(entry v1.Descriptor) bool { return entry.ArtifactType == projectType })
		if i < 0 {
			return nil, errNoProject
		}
		if found, err = a.puller.Get(ctx, a.ref.Context().Digest(index.Manifests[i].Digest.String())); err != nil {
			return nil, err
		}
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
	if err != nil || manifest.ArtifactType != projectType && manifest.Config.MediaType != emptyConfigType {
		return nil, errNoProject
	}
	return manifest, nil
}

var errNoProject = errors.New("this is not a Compose project; name one that `docker compose publish` has made")

// composeFile gets the project's own files, as the documents of one.
const composeFile = "compose.yaml"

// fileOf returns the name that a layer is saved under, or "" for one of another kind.
func fileOf(layer v1.Descriptor) (file string, _ error) {
	switch _, isBase := layer.Annotations[extendsAnnotation]; {
	case layer.MediaType == envFileType:
		file = layer.Annotations[envFileAnnotation]
	case layer.MediaType != composeFileType:
		return "", nil
	case isBase:
		file = layer.Annotations[fileAnnotation]
	default:
		return composeFile, nil
	}
	if !filepath.IsLocal(file) || strings.ContainsAny(file, `/\`) || file == "." || file == composeFile {
		return "", fmt.Errorf("the artefact has a file named %q, which is no plain name of its own; publish it again", file)
	}
	return file, nil
}

// read fails on content that does not have the layer's digest.
func (a *artefact) read(ctx context.Context, layer v1.Descriptor, limit int64) ([]byte, error) {
	blob, err := a.puller.Layer(ctx, a.ref.Context().Digest(layer.Digest.String()))
	if err != nil {
		return nil, err
	}
	from, err := blob.Compressed()
	if err != nil {
		return nil, err
	}
	defer from.Close()
	content, err := io.ReadAll(io.LimitReader(from, limit+1))
	if int64(len(content)) > limit {
		return nil, fmt.Errorf("the artefact is larger than %d MiB; publish less", maxArtefactSize>>20)
	}
	return content, err
}

func (f Fetcher) transport() http.RoundTripper {
	proxies := f.Env.Proxies()
	proxyFor := proxies.ProxyFunc()
	connections := http.DefaultTransport.(*http.Transport).Clone()
	connections.Proxy = func(request *http.Request) (*url.URL, error) { return proxyFor(request.URL) }
	connections.ResponseHeaderTimeout = connections.IdleConnTimeout
	return encrypted{connections, f.Insecure}
}

// encrypted keeps the library from falling back to plain HTTP on any private network, with the user's password.
type encrypted struct {
	next     http.RoundTripper
	insecure []string
}

func (e encrypted) RoundTrip(request *http.Request) (*http.Response, error) {
	to := request.URL
	if to.Scheme == "http" && to.Hostname() != "localhost" && !net.ParseIP(to.Hostname()).IsLoopback() && !slices.Contains(e.insecure, to.Host) {
		return nil, fmt.Errorf("plain HTTP needs --insecure-registry %s", to.Host)
	}
	return e.next.RoundTrip(request)
}
