package kube

import "tutti/internal/target/kube/manifest"

// HasAnonymousVolume implements target.AnonymousVolumes.
func (t *Target) HasAnonymousVolume(service, path string) bool {
	return t.live(manifest.AnonymousClaim(service, path)) != nil
}
