package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

// clusterAnswers takes only the lab's cluster, so that no test lands on whatever a developer's kubeconfig points at.
var clusterAnswers = sync.OnceValue(func() bool {
	context, err := exec.Command("kubectl", "config", "current-context").Output()
	return err == nil && strings.TrimSpace(string(context)) == "lab" && exec.Command("kubectl", "get", "--raw", "/readyz", "--request-timeout=20s").Run() == nil
})

// hubMirror has tutti look for Docker Hub's images where the lab's nodes do.
func hubMirror() string { return "TUTTI_HUB_MIRROR=" + os.Getenv("LAB_REGISTRY") }

// newClusterProject returns a project with a namespace of its name.
func newClusterProject(t *testing.T) *project {
	t.Helper()
	if !clusterAnswers() {
		lacks(t, "the lab's Kubernetes cluster")
	}
	p := newProject(t)
	p.env = append(p.env, hubMirror())
	p.kubectl("create", "namespace", p.name)
	t.Cleanup(func() { p.kubectl("delete", "namespace", p.name, "--wait=false") })
	return p
}

// offerVolumes makes volumes of a storage class of the project's own, and returns that. The lab never reuses one of
// its own, so tests would run it out of them. Like a new disk, each belongs to root, has mode 755 and honours fsGroup.
func (p *project) offerVolumes(count int) (class string) {
	p.t.Helper()
	return p.offerVolumesOfType("local", count)
}

// offerVolumesOfType also takes hostPath, which ignores fsGroup as NFS does.
func (p *project) offerVolumesOfType(source string, count int) (class string) {
	p.t.Helper()
	var volumes strings.Builder
	for i := range count {
		dir := p.t.TempDir()
		must(p.t, os.Chmod(dir, 0o755))
		fmt.Fprintf(&volumes, `---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s-%[2]d, labels: {test: %[1]s}},
  spec: {storageClassName: %[1]s, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], %[3]s: {path: %[4]q},
    nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}}}
`, p.name, i, source, dir)
	}
	p.tryKubectl(volumes.String(), "create", "-f", "-").exits(0)
	p.t.Cleanup(func() {
		p.logCluster()
		p.kubectl("delete", "deployments,jobs,pvc", "--all")
		p.kubectl("delete", "pv", "-l", "test="+p.name)
	})
	return p.name
}

func (p *project) logCluster() {
	if p.t.Failed() {
		p.t.Log(p.tryKubectl("", "get", "pods,pvc,events").stdout, p.tryKubectl("", "logs", "--prefix", "-l", "tutti.stack").stdout)
	}
}

func (p *project) tryKubectl(input string, args ...string) result {
	p.t.Helper()
	command := p.command("kubectl", append([]string{"--namespace", p.name}, args...)...)
	command.Stdin = strings.NewReader(input)
	return p.startCommand(command).wait()
}

// kubectl works in the project's namespace, must succeed, and returns its trimmed output.
func (p *project) kubectl(args ...string) string {
	p.t.Helper()
	return strings.TrimSpace(p.tryKubectl("", args...).exits(0).stdout)
}

// awaitInPod runs a script in a service's pod until it prints a text.
func (p *project) awaitInPod(service, script, want string) {
	p.t.Helper()
	eventually(p.t, func() error {
		if r := p.tryKubectl("", "exec", "deployment/"+service, "--", "sh", "-c", script); strings.TrimSpace(r.stdout) != want {
			return fmt.Errorf("want %q: %s", want, r)
		}
		return nil
	})
}

// newDeployedProject returns a project whose commands all go to the cluster.
func newDeployedProject(t *testing.T) *project {
	t.Helper()
	p := newClusterProject(t).with("TUTTI_TARGET=kubernetes", "BIN="+binDir)
	t.Cleanup(p.logCluster)
	return p
}

// teammate returns the project as someone else has it: a copy in another folder, and an empty state folder.
func (p *project) teammate() *project {
	p.t.Helper()
	root, other := p.t.TempDir(), *p
	other.dir, other.home = filepath.Join(root, "checkout", p.name), filepath.Join(root, "home")
	must(p.t, os.CopyFS(other.dir, os.DirFS(p.dir)))
	p.t.Cleanup(func() {
		other.try("daemon", "stop")
		other.checkBackground(root)
	})
	return &other
}

// objects lists what the namespace has of some kinds, without what the cluster puts into each.
func (p *project) objects(kinds string) string {
	p.t.Helper()
	names := strings.Fields(p.kubectl("get", kinds, "--output=name"))
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "configmap/kube-root-ca.crt" }), " ")
}
