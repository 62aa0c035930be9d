package manifest

import (
	"testing"

	"tutti/internal/imageconfig"
)

func TestAnImagesVolumesAreMounted(t *testing.T) {
	const volumes = "volumes: {files: {}, theirs: {external: true}}"
	own := namedAfter("web", "/srv/state")
	onOwn := "{name: volume-" + own + ", mountPath: /srv/state, subPath: data}, {name: volume-" + own + ", mountPath: /srv/state/db, subPath: data/db}"
	for _, c := range []struct {
		name, keys string
		unclaimed  bool
		mounts     string
	}{
		{"not in the file", "", false, "[" + onOwn + "]"},
		{"anonymous in the file", "volumes: [/srv/state]", false, "[" + onOwn + "]"},
		{"in a volume, with replicas", "volumes: [files:/srv]", true, "[{subPath: data}, {name: volume-files, subPath: data/state}, {name: volume-files, subPath: data/state/db}]"},
		{"in an external volume", "volumes: [theirs:/srv/]", false, "[{subPath: null}, {name: volume-theirs, subPath: state}, {subPath: state/db}]"},
		{"in a read-only volume", "volumes: ['files:/srv:ro']", false, "[{readOnly: true}, " + onOwn + "]"},
		{"beside a volume", "volumes: [files:/srv/stat]", false, "[{name: volume-files}, " + onOwn + "]"},
		{"tmpfs", "tmpfs: [/srv/state, /srv/state/db]", false, "[{subPath: null}, {subPath: null}]"},
		{"replicas", "", true, "null"},
	} {
		t.Run(c.name, func(t *testing.T) {
			in := load(t, web(c.keys, volumes))
			in.Images = map[string]Image{"web": {imageconfig.Config{Volumes: []string{"/srv/state", "/srv/state/db"}}, c.unclaimed}}
			has(t, podOf(t, translated(t, in), "web").Spec.Containers[0].VolumeMounts, c.mounts)
		})
	}
}

func TestAnImagesClaimIsItsUsersAndHasOnePod(t *testing.T) {
	for user, group := range map[string]string{"": "null", "1000": "1000", "1000:50": "50", "1000:0": "1000", "app": "65534"} {
		in := load(t, web("deploy: {update_config: {order: start-first}}"))
		in.Images = map[string]Image{"web": {Config: imageconfig.Config{Volumes: []string{"/data"}, User: user}}}
		m := translated(t, in)
		has(t, find(t, m, "PersistentVolumeClaim/web-data-"), "{metadata: {labels: {tutti.data: 'true', tutti.service: web}}}")
		has(t, find(t, m, "Deployment/web"), "{spec: {strategy: {type: Recreate}, template: {spec: {securityContext: {fsGroup: "+group+"}}}}}")
	}
}
