package manifest

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/secret"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// MaxData is how many bytes a ConfigMap or a Secret holds.
const MaxData = corev1.MaxSecretSize

const privateKeyMark = "PRIVATE KEY"

// Sources lists the paths on this machine whose content the objects carry.
func Sources(d *stack.Deployable) []string {
	var paths []string
	for key, e := range d.Target.Expose {
		if service, _, _ := strings.Cut(key, "."); d.Services[service] != nil && e.TLS.Mode == stack.TLSFromFile {
			paths = append(paths, e.TLS.Cert, e.TLS.Key)
		}
	}
	for _, service := range d.Services {
		for _, file := range service.Files {
			if file.Path != "" {
				paths = append(paths, file.Path)
			}
		}
		for _, volume := range service.Compose.Volumes {
			if volume.Type == types.VolumeTypeBind && volume.ReadOnly && !isEngineSocket(volume.Source) {
				paths = append(paths, volume.Source)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func isEngineSocket(source string) bool { return path.Base(source) == "docker.sock" }

func (m *mounter) mountBind(field string, volume types.ServiceVolumeConfig) {
	copied, read := m.Copies[volume.Source]
	switch {
	case isEngineSocket(volume.Source):
		m.refuse(field, "a cluster has no Docker engine to offer at %s; remove the mount, and have the service use Kubernetes' API", volume.Target)
	case !volume.ReadOnly:
		m.refuse(field, "a pod cannot write to this machine, as the bind mount at %s would; use a named volume for data, add :ro to send a copy of small files, or put them in the image", volume.Target)
	case !read || copied.Problem != "":
		m.refuse(field, "cannot send a copy of %s; a mount takes small, plain files, so put anything else in the image or a named volume", cmp.Or(copied.Problem, volume.Source))
	default:
		holder := newHolder(namedAfter(m.spec.Name, volume.Target), slices.ContainsFunc(copied.Files, m.looksSecret), copied.Files)
		m.own(field, holder)
		m.mountHolder(field, RefOf(holder), copied, volume.Target, 0o644)
	}
}

// looksSecret keeps a bind-mounted credential out of a ConfigMap, which more people may read.
func (s *service) looksSecret(file stack.CopiedFile) bool {
	name := path.Base(file.Path)
	extension := path.Ext(name)
	return holdsAny(s.credentials, string(file.Content)) || secret.Named(name) || secret.Named(strings.TrimSuffix(name, extension)) || strings.HasPrefix(name, ".env") ||
		slices.Contains([]string{".env", ".p12", ".pfx", ".jks", ".keystore", ".keytab", ".pgpass"}, extension) ||
		bytes.Contains(file.Content, []byte(privateKeyMark)) || secret.InText(string(file.Content)) != string(file.Content)
}

func (m *mounter) holdsPrivateKey(file stack.File) bool {
	return strings.Contains(file.Content, privateKeyMark) || slices.ContainsFunc(m.Copies[file.Path].Files, func(copied stack.CopiedFile) bool {
		return bytes.Contains(copied.Content, []byte(privateKeyMark))
	})
}

// mountFile mounts a config or a secret.
func (m *mounter) mountFile(file stack.File) {
	field, holder, declared := file.Field(), Ref{Kind: KindConfigMap}, m.Whole.Configs
	if file.Secret {
		declared = m.Whole.Secrets
	}
	if file.Secret || holdsAny(m.Credentials, file.Content) || file.External == "" && (m.holdsPrivateKey(file) || m.isSuspect(file)) {
		holder.Kind = KindSecret
	}
	// A lone file's key is its name in the Compose file, wherever its content comes from.
	content := stack.Copy{Files: []stack.CopiedFile{{Path: file.Name, Content: []byte(file.Content)}}}
	if copied, read := m.Copies[file.Path]; file.Path != "" {
		if !read || copied.Problem != "" {
			m.noteTop(true, field+".file", "cannot send a copy of %s; it takes small, plain files, so put anything else in the image or a named volume", cmp.Or(copied.Problem, file.Path))
			return
		}
		if content = copied; !copied.Folder {
			content.Files = []stack.CopiedFile{{Path: file.Name, Mode: copied.Files[0].Mode, Content: copied.Files[0].Content}}
		}
	}
	switch section, _, _ := strings.Cut(field, "."); {
	case len(file.Content) > MaxData:
		m.noteTop(true, field, "it is over the limit of %d KiB; put it in the image or a named volume", MaxData>>10)
	case file.External == "":
		holder.Name = m.namesake(section, file.Name, declared)
		if !file.Secret && holder.Kind == KindSecret && slices.Contains(m.Whole.Secrets, file.Name) {
			holder.Name = withSuffix(holder.Name, "config")
		}
		m.share(field, field, newHolder(holder.Name, holder.Kind == KindSecret, content.Files))
	case isObjectName(file.External):
		holder.Name = file.External
		m.expect(holder, "the external "+field)
	default:
		m.noteTop(true, field, "%q cannot be the name of a %s; set `name` to that of one in the namespace", file.External, holder.Kind)
	}
	m.grantFile(field, file)
	m.mountHolder(field, holder, content, file.Target, int32(file.Mode&0o777))
}

// grantFile makes up for the owner of a mounted file, who is always root.
func (m *mounter) grantFile(field string, file stack.File) {
	user, group := stack.Value(m.user.RunAsUser), stack.Value(m.user.RunAsGroup)
	switch {
	case file.UID == 0 && file.GID == 0:
		if user != 0 && file.Mode&0o004 == 0 && (group != 0 || file.Mode&0o040 == 0) {
			m.warn(field, "on a cluster the file belongs to root, and its mode may keep the service's user out; set its `uid` to %d, or the mode to 0444", user)
		}
	case file.Mode&0o004 != 0:
		m.warn(field, "uid and gid have no effect: on a cluster the file belongs to root, and its mode lets all read it")
	case user != 0 && (user == int64(file.UID) || group != 0 && group == int64(file.GID)):
		m.grantGroup(cmp.Or(group, user))
		m.warn(field, "on a cluster the file belongs to root, and the service's user reads it through its group")
	default:
		m.refuse(field, "on a cluster the file belongs to root, so its owner could not read it; set the service's `user` to %d, or the mode to 0444", file.UID)
	}
}

// mountHolder names each key, so that a pod does not start if one is missing.
func (m *mounter) mountHolder(field string, holder Ref, content stack.Copy, target string, mode int32) {
	mount := corev1.VolumeMount{Name: volumeName(strings.ToLower(holder.Kind), holder.Name), MountPath: target, ReadOnly: true}
	if len(content.Empty) > 0 {
		m.warn(field, "a copy carries only files, so these empty folders are left out: %s; put a file in each", text.List(content.Empty))
	}
	// A volume has one mode for each file, and a service may mount one config twice.
	if slices.ContainsFunc(m.pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }) {
		mount.Name = withSuffix(mount.Name, strconv.Itoa(len(m.pod.Volumes)))
	}
	var items []corev1.KeyToPath
	for _, file := range content.Files {
		item := corev1.KeyToPath{Key: dataKey(file.Path), Path: file.Path}
		// Of a file's own mode only this bit is the same in every checkout.
		if file.Mode&0o100 != 0 {
			item.Mode = new(mode | mode&0o444>>2)
		}
		if !content.Folder {
			item.Path, mount.SubPath = item.Key, item.Key
		} else if strings.HasPrefix(file.Path, "..") {
			m.refuse(field, "a cluster keeps names that start with two dots for itself; rename %s", file.Path)
		}
		items = append(items, item)
	}
	source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: holder.Name, Items: items, DefaultMode: &mode}}
	if holder.Kind == KindConfigMap {
		source = corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: holder.Name}, Items: items, DefaultMode: &mode}}
	}
	m.mount(field, source, mount)
}

// newHolder returns a Secret or a ConfigMap with files in it.
func newHolder(name string, isSecret bool, files []stack.CopiedFile) Object {
	if isSecret {
		holder := newSecret(name)
		for _, file := range files {
			holder.Data[dataKey(file.Path)] = append([]byte{}, file.Content...)
		}
		return holder
	}
	holder := &corev1.ConfigMap{TypeMeta: typeMeta(KindConfigMap), ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{}, BinaryData: map[string][]byte{}}
	for _, file := range files {
		if isText(file.Content) {
			holder.Data[dataKey(file.Path)] = string(file.Content)
		} else {
			holder.BinaryData[dataKey(file.Path)] = slices.Clone(file.Content)
		}
	}
	return holder
}

func isText(content []byte) bool { return utf8.Valid(content) && bytes.IndexByte(content, 0) < 0 }
