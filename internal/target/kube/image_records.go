package kube

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"tutti/internal/imageconfig"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/local/docker"
	"tutti/internal/text"
)

// imageRecord is what has been learnt of an image that a service runs. It is stored with the stack's state, so that
// an `up` with nothing to do asks no registry.
type imageRecord struct {
	Service string `json:"service"`
	Image   string `json:"image"`
	imageconfig.Config
	// Unread says why the image could not be read. Config is then what the service is known to have had, and Spec
	// covers its definition, a change of which is worth another try.
	Unread string `json:"unread,omitempty"`
	Spec   string `json:"spec,omitempty"`
}

func (r imageRecord) isAbout(other imageRecord) bool {
	return r.Service == other.Service && r.Image == other.Image
}

// withRecords adds records to a list, which keeps the newest few of each service.
func withRecords(records, added []imageRecord) []imageRecord {
	const kept = 10
	for _, record := range added {
		records = append(slices.DeleteFunc(records, record.isAbout), record)
		ofService := func(r imageRecord) bool { return r.Service == record.Service }
		if others := slices.DeleteFunc(slices.Clone(records), ofService); len(records)-len(others) > kept {
			oldest := slices.IndexFunc(records, ofService)
			records = slices.Delete(records, oldest, oldest+1)
		}
	}
	return records
}

// recordOf falls back on the service's newest, as for an image that has yet to be built.
func (m memory) recordOf(service, image string) (record imageRecord) {
	for _, r := range m.Configs {
		if r.Service == service && (record.Image != image || image == "") {
			record = r
		}
	}
	return record
}

// imageOf returns the reference that a service's pods are to run.
func imageOf(service *stack.Service) string { return cmp.Or(service.ImageID, service.Image) }

// learnImage reads an image for each wanted service that runs it. What cannot be read is no error, since the nodes
// may well be able to pull it.
func (t *Target) learnImage(ctx context.Context, first *stack.Service, reference string, options target.ImageOptions) {
	pullSecrets := options.Wanted.Away.Target.PullSecrets
	read := sync.OnceValues(func() (imageconfig.Config, error) { return t.readImage(ctx, reference, first, pullSecrets) })
	for _, service := range options.Wanted.Services {
		// A resource's server mounts all that it needs.
		if options.Wanted.ImageKey(service) != options.Wanted.ImageKey(first) || service.Provider != nil {
			continue
		}
		last, running := t.recall().recordOf(service.Name, reference), t.liveContainer(service.Name)
		record := imageRecord{Service: service.Name, Image: reference, Spec: stack.DigestOf(service.Compose)}
		if last.Image == reference && (last.Unread == "" || running != nil && last.Spec == record.Spec && !t.isUnstored(last)) {
			continue
		}
		// An earlier release kept no record, and the plan has to name what its pods would lose.
		if last.Image == "" && running != nil && running.Image != reference {
			config, err := t.readImage(ctx, running.Image, service, pullSecrets)
			last = t.noteImage(ctx, imageRecord{Service: service.Name, Image: running.Image}, config, err, last)
		}
		config, err := read()
		t.noteImage(ctx, record, config, err, last)
	}
}

// noteImage completes a record with the outcome of a read, and keeps it for the next Store.
func (t *Target) noteImage(ctx context.Context, record imageRecord, config imageconfig.Config, err error, last imageRecord) imageRecord {
	if err == nil {
		record.Config, record.Spec = config, ""
	} else {
		record.Config, record.Unread = last.WithVolumes(t.volumesSeenInPod(ctx, record.Service)), text.OneLine(err.Error())
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if ctx.Err() == nil {
		t.unstored.Configs = withRecords(t.unstored.Configs, []imageRecord{record})
	}
	return record
}

func (t *Target) isUnstored(record imageRecord) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.ContainsFunc(t.unstored.Configs, record.isAbout)
}

// readImage asks the engine first only for a digest, since its copy of a tag may be older than what the nodes pull.
func (t *Target) readImage(ctx context.Context, image string, service *stack.Service, pullSecrets []string) (imageconfig.Config, error) {
	var engine *docker.Driver
	if connection := stack.Value(t.engine.Load()); connection.Host != "" {
		if engine, _ = docker.New(connection, t.stack, nil); engine != nil { // a cluster needs no engine
			defer engine.Close()
		}
	}
	fromEngine := sync.OnceValues(func() (imageconfig.Config, bool) {
		if engine == nil {
			return imageconfig.Config{}, false
		}
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return engine.ImageConfig(ctx, image)
	})
	if strings.Contains(image, "@") {
		if config, found := fromEngine(); found {
			return config, nil
		}
	}
	env := *t.charts.env.Load() // the last command's, which a plan's options lack
	registries := imageconfig.Registries{Env: env, Logins: func(ctx context.Context, image string) (logins []imageconfig.Login) {
		if engine != nil {
			if login, err := engine.Login(ctx, image, env); err == nil && login != (imageconfig.Login{}) {
				logins = append(logins, login)
			}
		}
		for _, name := range pullSecrets {
			if secret, err := t.client.Get(ctx, cluster.Secrets, name); err == nil && secret != nil {
				logins = append(logins, imageconfig.LoginsIn(secret.(*corev1.Secret).Data[corev1.DockerConfigJsonKey], image)...)
			}
		}
		return logins
	}}
	config, err := registries.Read(ctx, image, service.Compose.Platform)
	if err != nil {
		if config, found := fromEngine(); found {
			return config, nil
		}
	}
	return config, err
}

// runtimeVolume matches a line of mountinfo for the folder in which containerd keeps an image's VOLUME.
var runtimeVolume = regexp.MustCompile(`(?m)^\d+ \d+ \S+ \S*/containers/[0-9a-f]{64}/volumes/[0-9a-f]{64} (\S+) `)

// volumesSeenInPod lists the unmounted volumes of a service's running pod, if its image has `cat`.
func (t *Target) volumesSeenInPod(ctx context.Context, service string) (volumes []string) {
	replicas := t.view.Replicas(service)
	at := slices.IndexFunc(replicas, stack.Instance.Live)
	if at < 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var mounts strings.Builder
	if _, err := t.Exec(ctx, replicas[at], target.Command{Args: []string{"cat", "/proc/self/mountinfo"}}, target.Streams{Out: &mounts}); err != nil {
		return nil
	}
	for _, match := range runtimeVolume.FindAllStringSubmatch(mounts.String(), -1) {
		volumes = append(volumes, strings.ReplaceAll(match[1], `\040`, " "))
	}
	return volumes
}
