package kube

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
)

// An entry of the state backend is a Secret with gzipped JSON, and with further Secrets for what does not fit into one.
const (
	entryType corev1.SecretType = "tutti/ledger"
	// labelBackend is on the entries that are read only on demand. The state has the stack's own labels, and is watched.
	labelBackend = "tutti.ledger"
	keyEntry     = "entry"
	keyParts     = "parts"
	keyMemory    = "memory"
	partSize     = 900 << 10
	stateEntry   = "state"
)

// memory is what the target itself keeps beside the stack's state.
type memory struct {
	// Key salts the digests that cover secret values.
	Key string `json:"key"`
	// Images are the last that were built, the newest last.
	Images []builtImage `json:"images,omitempty"`
	// Configs say what services' images declare, the newest last.
	Configs []imageRecord `json:"configs,omitempty"`
	// Passwords holds a copy of each built-in resource's, by the name of its Secret.
	Passwords map[string]string `json:"passwords,omitempty"`
	// Revisions names the Secrets of each.
	Revisions map[int][]string `json:"revisions,omitempty"`
}

func (t *Target) entryName(entry string) string {
	name := t.stack
	if len(validation.IsDNS1123Label(name)) > 0 {
		name = stack.DigestOf(name)[2:18]
	}
	return strings.TrimSuffix("tutti."+name+"."+entry, ".")
}

func (t *Target) backendLabels() map[string]string {
	return map[string]string{manifest.LabelManager: manifest.Manager, labelBackend: manifest.Owner(t.stack)[manifest.LabelStack]}
}

func (t *Target) head() *corev1.Secret {
	head, _ := t.mirror.Get(cluster.Secrets, t.entryName(stateEntry)).(*corev1.Secret)
	return head
}

func versionOf(head *corev1.Secret) string {
	if head == nil {
		return ""
	}
	return string(head.UID) + "/" + head.ResourceVersion
}

// recall returns the memory as it is stored, with what has been added since.
func (t *Target) recall() memory {
	t.mu.Lock()
	defer t.mu.Unlock()
	m := memory{Key: t.unstored.Key, Revisions: map[int][]string{}}
	if head := t.head(); head != nil {
		_ = json.Unmarshal(head.Data[keyMemory], &m) // one that is damaged costs a rollout and a build
	}
	m.Images, m.Configs = withImages(m.Images, t.unstored.Images), withRecords(m.Configs, t.unstored.Configs)
	return m
}

// State implements target.StateBackend.
func (t *Target) State(ctx context.Context, unless string) ([]byte, string, error) {
	head := t.head()
	if err := t.mirror.Err(); err != nil || head == nil || versionOf(head) == unless {
		return nil, versionOf(head), t.Explain(err)
	}
	state, err := t.read(ctx, head)
	return state, versionOf(head), err
}

// Revision implements target.StateBackend.
func (t *Target) Revision(ctx context.Context, number int) ([]byte, error) {
	entry, err := t.client.Get(ctx, cluster.Secrets, t.entryName("v"+strconv.Itoa(number)))
	if entry == nil {
		return nil, t.Explain(err)
	}
	return t.read(ctx, entry.(*corev1.Secret))
}

func partsOf(entry *corev1.Secret) []string {
	if entry == nil {
		return nil
	}
	return strings.Fields(string(entry.Data[keyParts]))
}

func (t *Target) read(ctx context.Context, entry *corev1.Secret) (content []byte, err error) {
	packed := slices.Clone(entry.Data[keyEntry])
	for _, name := range partsOf(entry) {
		part, err := t.client.Get(ctx, cluster.Secrets, name)
		if err != nil {
			return nil, t.Explain(err)
		}
		if part != nil {
			packed = append(packed, part.(*corev1.Secret).Data[keyEntry]...)
		}
	}
	const largest = 256 << 20
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		content, err = io.ReadAll(io.LimitReader(reader, largest))
	}
	if err != nil {
		return nil, fmt.Errorf("the Secret %s in the namespace %s is damaged (%w); delete it, and `tutti up` finds what is running again", entry.Name, t.client.Namespace, err)
	}
	return content, nil
}

// pack stores what does not fit into an entry's own Secret, and returns that for the caller to store last.
func (t *Target) pack(ctx context.Context, name string, content []byte) (*corev1.Secret, error) {
	var packed bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // it writes to memory
	_, _ = writer.Write(content)
	_ = writer.Close()
	var entry *corev1.Secret
	var parts []string
	for piece := range slices.Chunk(packed.Bytes(), partSize) {
		secret := newSecret(t.entryName(name), t.backendLabels())
		if secret.Type, secret.Data[keyEntry] = entryType, piece; entry == nil {
			entry = secret
			continue
		}
		secret.Name += "." + strings.ToLower(rand.Text()[:10])
		if _, err := t.overwrite(ctx, secret); err != nil {
			return nil, err
		}
		parts = append(parts, secret.Name)
	}
	entry.Data[keyParts] = []byte(strings.Join(parts, " "))
	return entry, nil
}

// overwrite stores a Secret, over one that a killed deploy has left or a lost answer has made.
func (t *Target) overwrite(ctx context.Context, entry *corev1.Secret) (cluster.Object, error) {
	for earlier := t.mirror.Get(cluster.Secrets, entry.Name); ; {
		write := t.client.Create
		if entry.ResourceVersion = ""; earlier != nil {
			if earlier.(*corev1.Secret).Type != entryType {
				return nil, errors.New(t.foreignError(refOf(entry)))
			}
			entry.ResourceVersion, write = earlier.GetResourceVersion(), t.client.Update
		}
		if err := t.fence(ctx); err != nil {
			return nil, err
		}
		written, err := write(ctx, entry)
		if !apierrors.IsAlreadyExists(err) && !apierrors.IsConflict(err) && (earlier == nil || !apierrors.IsNotFound(err)) {
			return written, refusal(refOf(entry), err)
		}
		if earlier, err = t.client.Get(ctx, cluster.Secrets, entry.Name); err != nil {
			return nil, err
		}
	}
}

// Store implements target.StateBackend.
func (t *Target) Store(ctx context.Context, state []byte, added map[int][]byte, kept []int) (string, error) {
	m, obsolete := t.recall(), partsOf(t.head())
	m.Passwords = t.withPasswords(m.Passwords)
	for number, content := range added {
		entry, err := t.pack(ctx, "v"+strconv.Itoa(number), content)
		if err == nil {
			_, err = t.overwrite(ctx, entry)
		}
		if err != nil {
			return "", t.Explain(err)
		}
		m.Revisions[number] = append(partsOf(entry), entry.Name)
	}
	maps.DeleteFunc(m.Revisions, func(number int, names []string) bool {
		if slices.Contains(kept, number) {
			return false
		}
		obsolete = append(obsolete, names...)
		return true
	})
	head, err := t.pack(ctx, stateEntry, state)
	if err != nil {
		return "", t.Explain(err)
	}
	head.Labels = manifest.Owner(t.stack)
	head.Data[keyMemory], _ = json.Marshal(m) // plain data always marshals
	written, err := t.overwrite(ctx, head)
	if err != nil {
		return "", t.Explain(err)
	}
	t.mirror.Put(written)
	t.noteStored(m)
	for _, name := range obsolete { // one that stays goes with Erase
		if entry, _ := t.client.Get(ctx, cluster.Secrets, name); entry != nil {
			_ = t.client.Delete(ctx, entry, nil)
		}
	}
	return versionOf(written.(*corev1.Secret)), nil
}

// Erase implements target.StateBackend.
func (t *Target) Erase(ctx context.Context) error {
	if head := t.head(); head != nil {
		if err := t.delete(ctx, head); err != nil {
			return t.Explain(err)
		}
	}
	entries, _, err := t.client.List(ctx, cluster.Secrets, cluster.Selector{Labels: labelBackend + "=" + t.backendLabels()[labelBackend], Fields: "type=" + string(entryType)})
	if err == nil {
		err = parallel.Each(entries, func(entry cluster.Object) error { return t.delete(ctx, entry) })
	}
	return t.Explain(err)
}
