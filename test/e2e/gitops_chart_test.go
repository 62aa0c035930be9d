package e2e

import (
	"fmt"
	"regexp"
	"testing"
)

// The test plays helm-controller: it installs the chart with helm, writes the status and holds the finalizer.
func TestGitOpsKeepsAReleaseThatMayHoldData(t *testing.T) {
	t.Parallel()
	p, f := newGitProject(t, "")
	p.needHelmReleases()
	p.writeChart()
	// A suspended GitRepository does nothing, and serves as the custom resource.
	p.write("chart/templates/database.yaml", `---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: database}, spec: {url: "http://`+closedAddress(t)+`", interval: 1h, suspend: true}}`)
	chart := `mq: {provider: {type: helm, options: {chart: queue, repo: "http://` + closedAddress(t) + `", version: 1.2.3}}}`
	file := func(services string) { p.compose("services: {" + services + "}" + f.target("")) }
	release := func(fields string) string { return p.kubectl("get", "helmrelease/mq", "--output=jsonpath="+fields) }
	up := func() {
		t.Helper()
		file(chart)
		command := p.start("up", "-d")
		command.awaitOutput("kustomization " + f.namespace + "/apps: applied")
		var generation int
		_, err := fmt.Sscan(release("{.metadata.generation}"), &generation)
		must(t, err)
		p.tell("mq", generation, generation, "Ready=True=InstallSucceeded=Helm install succeeded")
		command.wait().exits(0)
	}
	isKept := func(when string) {
		t.Helper()
		equal(t, "the release "+when, release("{.spec.suspend}{.metadata.deletionTimestamp}"), "true")
		equal(t, "objects "+when, p.objects("pod,helmrepository,pvc"), "persistentvolumeclaim/tables")
	}
	up()
	p.kubectl("patch", "helmrelease/mq", "--type=merge", "--field-manager=helm-controller", `--patch={"metadata":{"finalizers":["finalizers.fluxcd.io"]}}`)
	t.Cleanup(func() {
		p.tryKubectl("", "patch", "helmrelease/mq", "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
	})
	p.other("helm", "install", "--namespace", p.name, "mq", "./chart")
	p.tryKubectl(`---
{apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}},
  metadata: {name: tables, ownerReferences: [{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, name: database, uid: `+
		p.kubectl("get", "gitrepository/database", "--output=jsonpath={.metadata.uid}")+`}]}}`, "create", "-f", "-").exits(0)

	// An earlier tutti committed HelmReleases that Flux may prune.
	committed := "apps/" + p.name + "/helmrelease-mq.yaml"
	f.push(committed, regexp.MustCompile(`.*/prune: disabled\n`).ReplaceAllString(f.served("show", "main:"+committed), ""))
	f.reconcile()
	f.kubectl("", "wait", "kustomization/apps", "--timeout=3m", "--for=jsonpath={.status.lastAppliedRevision}=main@sha1:"+f.head())

	p.run("down", "--dry-run").says("= keep release mq")
	p.run("down").says("Kept the data of mq")
	isKept("after down")
	equal(t, "files after down", f.files(), "apps/kustomization.yaml apps/theirs.yaml")
	up()
	equal(t, "the release after up", release("{.spec.suspend}"), "")
	equal(t, "its pods after up", len(p.service("mq").Instances), 1)

	file("idle: {image: busybox, scale: 0}")
	p.run("up", "-d", "--remove-orphans")
	isKept("once it has left the file")
	p.run("plan", "--exit-code").omits("mq")

	file(chart)
	p.run("down", "-v", "--dry-run").says("remove release mq", "remove claim tables")
	down := p.start("down", "-v")
	eventually(t, func() error {
		select {
		case <-down.done:
			t.Fatalf("it did not wait for the uninstall: %s", down.wait())
		default:
		}
		if release("{.metadata.deletionTimestamp}") == "" {
			return fmt.Errorf("the HelmRelease has not been deleted: %s", down.stderr.String())
		}
		return nil
	})
	equal(t, "whether the controller would skip the uninstall", release("{.spec.suspend}"), "")
	p.kubectl("patch", "helmrelease/mq", "--type=merge", `--patch={"metadata":{"finalizers":null}}`)
	down.wait().exits(0).omits("Kept")
}
