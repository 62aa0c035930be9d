package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
)

type stored struct {
	Info     map[string]string `json:"info"`
	Config   json.RawMessage   `json:"config,omitempty"`
	Manifest string            `json:"manifest"`
	Hooks    json.RawMessage   `json:"hooks,omitempty"`
}

// revision encodes a release as helm does.
func (s stored) revision(status string) Revision {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_ = json.NewEncoder(packer).Encode(s)
	_ = packer.Close()
	secret := &corev1.Secret{Data: map[string][]byte{payloadKey: base64.StdEncoding.AppendEncode(nil, packed.Bytes())}}
	secret.Namespace, secret.Labels = "here", map[string]string{"status": status, "version": "2", labelRevision: "2"}
	return Revision{secret}
}

func TestWhatMayHoldDataIsKnown(t *testing.T) {
	for manifest, want := range map[string]bool{
		"# only a comment": false,
		"{kind: Deployment, spec: {template: {spec: {volumes: [{emptyDir: {}}]}}}}":                                  false,
		"{kind: Deployment, spec: {template: {spec: {volumes: [{persistentVolumeClaim: {}}]}}}}":                     true,
		"{kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {volumes: [{persistentVolumeClaim: {}}]}}}}}}": true,
		"{kind: StatefulSet, spec: {volumeClaimTemplates: [{}]}}":                                                    true,
		"{kind: List, items: [{kind: PersistentVolumeClaim}]}":                                                       true,
		"{kind: Secret, metadata: {annotations: {helm.sh/resource-policy: keep}}}":                                   true,
		"{kind: PostgresCluster}":               true,
		"{kind: Odd, spec: {replicas: [1, 2]}}": true,
	} {
		if content, err := (stored{Manifest: "---\nkind: Service\n---\n" + manifest}).revision(Deployed).Content(); err != nil || content.HoldsData != want {
			t.Errorf("%s: holds data %t, error %v", manifest, content.HoldsData, err)
		}
	}
	if content, _ := (stored{Hooks: json.RawMessage(`[{"kind":"Job","name":"drop","events":["pre-delete"]}]`)}).revision(Deployed).Content(); !content.HoldsData {
		t.Error("a hook that may drop data would run at a plain down")
	}
}

func TestAManifestsReplicasAreRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var manifest strings.Builder
		want := map[Ref]int{}
		for i := range rapid.IntRange(0, 6).Draw(t, "objects") {
			ref := Ref{rapid.SampledFrom([]string{"Deployment", "StatefulSet", "Service"}).Draw(t, "kind"), fmt.Sprint("o", i)}
			namespace, replicas := rapid.SampledFrom([]string{"", "here", "there"}).Draw(t, "namespace"), rapid.IntRange(0, 9).Draw(t, "replicas")
			fmt.Fprintf(&manifest, "---\n# Source: a.yaml\nkind: %s\nmetadata: {name: %s, namespace: %q}\nnote: |\n  ---\n  kind: Deployment\n", ref.Kind, ref.Name, namespace)
			if replicas != 1 {
				fmt.Fprintf(&manifest, "spec: {replicas: %d}\n", replicas)
			}
			if ref.Kind != "Service" && namespace != "there" {
				want[ref] = replicas
			}
		}
		if content, err := (stored{Manifest: manifest.String()}).revision(Deployed).Content(); err != nil || !maps.Equal(content.Replicas, want) {
			t.Fatalf("got %v, %v; want %v", content.Replicas, err, want)
		}
	})
}

func TestARevisionThatCannotBeReadCountsAsData(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := stored{Manifest: "kind: Service"}.revision(Deployed)
		r.Data[payloadKey] = r.Data[payloadKey][:rapid.IntRange(0, 30).Draw(t, "length")]
		if content, err := r.Content(); err == nil || !content.HoldsData {
			t.Fatalf("holds data %t, error %v", content.HoldsData, err)
		}
	})
}

func TestOnlyTuttisOwnBusyRevisionIsAbandoned(t *testing.T) {
	r := stored{Info: map[string]string{"status": "pending-upgrade"}, Manifest: "{kind: Deployment, metadata: {name: a}}"}.revision("pending-upgrade")
	secret, err := r.Abandoned()
	if err != nil || !r.Abandonable() {
		t.Fatalf("abandonable %t, error %v", r.Abandonable(), err)
	}
	var after stored
	if err := (Revision{secret}).decode(&after); err != nil || after.Info["status"] != Failed || secret.Labels["status"] != Failed || after.Manifest == "" {
		t.Errorf("got %+v with the labels %v, error %v", after, secret.Labels, err)
	}
	if r.Labels["version"] = "3"; r.Abandonable() {
		t.Error("someone else's helm would lose its lock")
	}
}

func TestADescriptionHidesTheValuesCredentials(t *testing.T) {
	r := stored{Info: map[string]string{"description": "invalid value hush-hush"}, Config: json.RawMessage(`{"auth":{"password":"hush-hush"}}`)}.revision(Failed)
	if content, _ := r.Content(); content.Description != "invalid value (hidden)" {
		t.Errorf("got %q", content.Description)
	}
}
