// Package helm calls the helm program, and reads the releases that it keeps in Secrets.
package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/target/kube/cluster"
)

// The labels that tutti has helm put on a release. helm copies them to each later revision, whoever makes that.
const (
	// labelDigest holds the digest of the service, with a hyphen for its colon.
	labelDigest = "tutti.chart-digest"
	// labelRevision holds the last revision that tutti has made.
	labelRevision = "tutti.chart-revision"
)

// The statuses of a release that tutti tells apart. helm is at work on one that has any other.
const (
	Deployed    = "deployed"
	Failed      = "failed"
	uninstalled = "uninstalled"
	superseded  = "superseded"
	leaving     = "uninstalling"
)

const payloadKey = "release"

// Managed selects the objects of all releases.
var Managed = cluster.Selector{Labels: "app.kubernetes.io/managed-by=Helm"}

// Named selects the Secrets of a release, whoever has installed it.
func Named(release string) cluster.Selector {
	return cluster.Selector{Labels: "owner=helm,status!=" + superseded + ",name=" + release}
}

// Revision is one revision of a release, as helm stores it.
type Revision struct{ *corev1.Secret }

// Latest returns the last revision of each release that is among some Secrets.
func Latest(secrets []*corev1.Secret) map[string]Revision {
	latest := map[string]Revision{}
	for _, secret := range secrets {
		if r := (Revision{secret}); r.label("owner") == "helm" && latest[r.Release()].Number() < r.Number() {
			latest[r.Release()] = r
		}
	}
	return latest
}

func (r Revision) label(key string) string {
	if r.Secret == nil {
		return ""
	}
	return r.Labels[key]
}

// Release is the name of the release.
func (r Revision) Release() string { return r.label("name") }

// Number is 0 where there is no release.
func (r Revision) Number() int {
	n, _ := strconv.Atoi(r.label("version"))
	return n
}

// Status is helm's word for the state of the release.
func (r Revision) Status() string { return r.label("status") }

// Digest is that of the service that tutti has last installed the release for, or empty if it has been uninstalled.
func (r Revision) Digest() string {
	if r.Status() == uninstalled {
		return ""
	}
	return strings.Replace(r.label(labelDigest), "-", ":", 1)
}

// Busy reports whether a helm has begun the revision and not ended it.
func (r Revision) Busy() bool {
	return strings.HasPrefix(r.Status(), "pending") || r.Status() == leaving
}

// MadeByTutti is false of a revision that someone has made with helm itself.
func (r Revision) MadeByTutti() bool { return r.label(labelRevision) == r.label("version") }

// Abandonable reports whether it is tutti's helm that has left the revision busy.
func (r Revision) Abandonable() bool { return r.Status() == leaving || r.Busy() && r.MadeByTutti() }

func (r Revision) decode(into any) error {
	const largest = 256 << 20
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(r.Data[payloadKey])))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(packed, largest)).Decode(into)
	}
	if err != nil {
		return fmt.Errorf("helm's Secret %s cannot be read: %w", r.Name, err)
	}
	return nil
}

// Abandoned returns the Secret as helm would have left it, had it lived to see the revision fail. helm goes on from a
// failed revision, but from a busy one never.
func (r Revision) Abandoned() (*corev1.Secret, error) {
	var release, info map[string]json.RawMessage
	if err := r.decode(&release); err != nil {
		return nil, err
	}
	if json.Unmarshal(release["info"], &info) != nil || info == nil {
		return nil, fmt.Errorf("helm's Secret %s has no status", r.Name)
	}
	info["status"], info["description"] = json.RawMessage(strconv.Quote(Failed)), json.RawMessage(`"helm was ended before it had finished"`)
	release["info"], _ = json.Marshal(info) // it came from JSON
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	if err := errors.Join(json.NewEncoder(packer).Encode(release), packer.Close()); err != nil {
		return nil, err
	}
	secret := r.DeepCopy()
	secret.Labels["status"], secret.Data[payloadKey] = Failed, base64.StdEncoding.AppendEncode(nil, packed.Bytes())
	return secret, nil
}
