package kube

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"tutti/internal/imageconfig"
	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/target/kube/session"
	"tutti/internal/text"
)

// Docker gives a new volume the files and the owner of the image's folder, where a new disk is empty and root's. A pod
// that runs once makes up for that. An init container would run at each start, and fail for good in an image with no shell.

// fillScript takes an owner, and then pairs of a folder in the image and one on a claim. It changes no file that is there.
const fillScript = `set -e
owner=$1
shift
while [ $# -gt 0 ]; do
  mkdir -p "$2"
  if [ -z "$(ls -A "$2")" ]; then
    [ ! -d "$1" ] || cp -a "$1/." "$2/"
    [ -z "$owner" ] || chown -Rh "$owner" "$2"
  elif [ -n "$owner" ] && [ -O "$2" ]; then
    chown "$owner" "$2"
  fi
  shift 2
done`

// filling is the work on one service's claims.
type filling struct {
	service *stack.Service
	pod     *corev1.PodTemplateSpec
	// owner is the user that the service runs as, as chown takes it; empty for root.
	owner  string
	claims []cluster.Object
	mounts []corev1.VolumeMount
	// folders holds the script's pairs.
	folders []string
}

// planFilling picks the mounts of new claims that a bare disk would not do for: all where the service is not root,
// and otherwise those that stand for a VOLUME of the image or an anonymous volume.
func planFilling(service *stack.Service, template *corev1.PodTemplateSpec, fresh []cluster.Object, image imageconfig.Config) filling {
	f := filling{service: service, pod: template, owner: image.User}
	container, pod := stack.Value(mainContainer(template, service.Name)), template.Spec
	own, inherited := stack.Value(container.SecurityContext), stack.Value(pod.SecurityContext)
	if user := cmp.Or(own.RunAsUser, inherited.RunAsUser); user != nil && *user == 0 {
		f.owner = ""
	} else if user != nil {
		f.owner = strconv.FormatInt(*user, 10)
		if group := cmp.Or(own.RunAsGroup, inherited.RunAsGroup); group != nil {
			f.owner += ":" + strconv.FormatInt(*group, 10)
		}
	}
	for _, mount := range container.VolumeMounts {
		at := slices.IndexFunc(fresh, func(claim cluster.Object) bool {
			return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
				return v.Name == mount.Name && stack.Value(v.PersistentVolumeClaim).ClaimName == claim.GetName()
			})
		})
		if at < 0 || mount.ReadOnly || f.owner == "" && !isAnonymous(fresh[at]) && !slices.Contains(image.Volumes, mount.MountPath) {
			continue
		}
		// The claim is mounted whole, or the kubelet would make the folder, as root.
		root, source := "/.tutti/"+mount.Name, mount.MountPath
		if !slices.Contains(f.claims, fresh[at]) {
			f.claims, f.mounts = append(f.claims, fresh[at]), append(f.mounts, corev1.VolumeMount{Name: mount.Name, MountPath: root})
		}
		if slices.ContainsFunc(service.Compose.Volumes, func(v types.ServiceVolumeConfig) bool {
			return path.Join("/", v.Target) == source && stack.Value(v.Volume).NoCopy
		}) {
			source = ""
		}
		f.folders = append(f.folders, escapeForKubelet(source), escapeForKubelet(path.Join(root, mount.SubPath)))
	}
	return f
}

func escapeForKubelet(word string) string { return strings.ReplaceAll(word, "$", "$$") }

// template returns a pod that is placed as the service's are, since the first to mount a claim decides where its disk is.
func (f filling) template(asRoot bool) *corev1.PodTemplateSpec {
	template := f.pod.DeepCopy()
	own, pod, owner := mainContainer(template, f.service.Name), &template.Spec, ""
	container := corev1.Container{Name: own.Name, Image: own.Image, ImagePullPolicy: own.ImagePullPolicy, WorkingDir: "/", VolumeMounts: f.mounts, SecurityContext: own.SecurityContext}
	if asRoot {
		owner, container.SecurityContext = f.owner, &corev1.SecurityContext{RunAsUser: new(int64(0)), RunAsGroup: new(int64(0)), RunAsNonRoot: new(false)}
	}
	container.Command = append([]string{"/bin/sh", "-c", escapeForKubelet(fillScript), "fill", escapeForKubelet(owner)}, f.folders...)
	// A quota may insist on these, and the pod has to fit beside an old one that still serves.
	container.Resources = corev1.ResourceRequirements{Limits: corev1.ResourceList{}, Requests: corev1.ResourceList{}}
	for name, least := range map[corev1.ResourceName]string{corev1.ResourceCPU: "1m", corev1.ResourceMemory: "1Mi"} {
		limit, limited := own.Resources.Limits[name]
		if limited {
			container.Resources.Limits[name] = limit
		}
		if _, reserved := own.Resources.Requests[name]; limited || reserved {
			container.Resources.Requests[name] = resource.MustParse(least)
		}
	}
	pod.InitContainers, pod.Containers, pod.TopologySpreadConstraints, pod.TerminationGracePeriodSeconds = nil, []corev1.Container{container}, nil, nil
	if pod.Affinity != nil {
		pod.Affinity.PodAntiAffinity = nil
	}
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil })
	return template
}

// FillClaims makes and fills those of a service's claims that need it and that its workload does not mount yet. It
// comes before the workload is applied, so a deploy that is cut short does it again.
func (t *Target) FillClaims(ctx context.Context, change target.Change) error {
	workload, others, err := objectsOf(change.Service)
	if err != nil {
		return err
	}
	claims := slices.DeleteFunc(others, func(o cluster.Object) bool { return cluster.KindOf(o) != cluster.Claims })
	fresh := slices.DeleteFunc(slices.Clone(claims), func(claim cluster.Object) bool {
		live, exists := t.live(refOf(claim)).(*corev1.PersistentVolumeClaim)
		return exists && !holdsNothing(live) && slices.ContainsFunc(t.workloadsOf(change.Service.Name), func(w cluster.Object) bool {
			return slices.Contains(claimsOf(manifest.TemplateOf(w).Spec), claim.GetName())
		})
	})
	f := t.fillingOf(change.Service, manifest.TemplateOf(workload), fresh)
	if len(f.claims) == 0 {
		return nil
	}
	if err := parallel.Each(claims, func(claim cluster.Object) error { return t.put(ctx, claim, change) }); err != nil {
		return err
	}
	return t.fill(ctx, f, change.Reporter)
}

func (t *Target) fillingOf(service *stack.Service, template *corev1.PodTemplateSpec, fresh []cluster.Object) filling {
	var image imageconfig.Config
	if service.Provider == nil {
		image = t.recall().recordOf(service.Name, imageOf(service)).Config
	}
	return planFilling(service, template, fresh, image)
}

// fill fails only where the service's own pod could not start either.
func (t *Target) fill(ctx context.Context, f filling, reporter target.Reporter) error {
	var names []string
	for _, claim := range f.claims {
		names = append(names, claim.GetName())
	}
	for _, name := range slices.Sorted(slices.Values(names)) { // two services may share one
		lock, _ := t.fillLocks.LoadOrStore(name, new(sync.Mutex))
		lock.(*sync.Mutex).Lock()
		defer lock.(*sync.Mutex).Unlock()
	}
	reporter.Progress("preparing the claim " + text.List(names))
	var output strings.Builder
	run := func(asRoot bool) (int, error) {
		name := fmt.Sprintf("%.40s-fill-%s", f.service.Name, strings.ToLower(rand.Text()[:8]))
		pod := session.NewOneOff(target.OneOff{Project: stack.Project{Name: t.stack}, Service: f.service, Name: name, Remove: true}, f.template(asRoot), nil)
		return pod.Run(ctx, t.client, target.Streams{Out: &output, Err: progressWriter(reporter.Progress)})
	}
	code, err := run(true)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) { // the namespace admits no root, and leaves it to fsGroup
		code, err = run(false)
	}
	_, noShell := errors.AsType[*session.MissingError](err)
	switch {
	case noShell:
		err = errors.New("its image has no /bin/sh")
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
	case err != nil || code == 0:
		return err
	default:
		err = errors.New(output.String())
	}
	reporter.Warn(fmt.Sprintf("the claim %s did not get the files and the owner that its image has there: %s", text.List(names), text.OneLine(err.Error())))
	return nil
}

// progressWriter shows each write as progress.
type progressWriter target.Progress

func (w progressWriter) Write(line []byte) (int, error) {
	w(text.OneLine(string(line)))
	return len(line), nil
}
