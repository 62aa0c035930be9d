package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestGitOpsFromFirstUpToDown(t *testing.T) {
	underRace(t)
	t.Parallel()
	// Flux would empty each ${NAME} in what it applies.
	p, f := newGitProject(t, "postBuild: {substitute: {OTHER: x}}")
	p.write("token", "the-s3cret-of-a-file")
	p.compose(`
	services:
	  setup: {image: busybox, command: [sh, -c, 'echo ran >>/data/runs'], volumes: [data:/data]}
	  app:
	    <<: {` + idlePod + `}
	    command: [sh, -c, 'echo hello $${MODE} ${API_TOKEN:-t0ken-in-a-command}; sleep 600']
	    environment: {MODE: "${MODE:-first-value}"}
	    secrets: [token]
	    configs: [settings]
	    volumes: [data:/data]
	    healthcheck: {test: [CMD, test, -s, /data/runs]}
	    depends_on: {setup: {condition: service_completed_successfully}}
	secrets: {token: {file: token}}
	configs: {settings: {content: "password = w0rd-in-a-config"}}
	volumes: {data: {}}` + f.target("storage: {class: "+p.offerVolumes(1)+"}"))
	p = p.with("API_TOKEN=t0ken-in-a-command")
	folder, first := "apps/"+p.name+"/", f.head()

	p.kubectl("label", "namespace", p.name, "team=blue")
	p.run("plan").says("create folder apps/"+p.name, "create app: it is not in the repository", "Flux does not honour depends_on", "`always` acts as `on-change`")
	equal(t, "the head after a plan", f.head(), first)
	f.beforePush.Store(new(func() { f.push("README.md", "a rival's push") }))
	p.run("up", "-d").says("commit: pushed", "source "+f.namespace+"/fleet: has", "kustomization "+f.namespace+"/apps: applied", "app: ready", "setup: completed")
	equal(t, "the history", f.served("log", "--format=%cn: %s"), "A Tester: tutti up: "+p.name+", revision 1\nAdmin: An administrator's change\nAdmin: An administrator's change")
	equal(t, "the message", f.served("log", "-1", "--format=%b"), "create setup: it is not in the repository\ncreate app: it is not in the repository")
	equal(t, "their kustomization", f.served("show", "main:apps/kustomization.yaml"), theirKustomization+"- "+p.name)
	p.run("logs", "app").says("hello first-value t0ken-in-a-command")
	deployed := f.head()
	p.run("up", "-d").says("commit: nothing to commit", "setup: completed, unchanged")
	equal(t, "the head after an idle up", f.head(), deployed)

	p.with("MODE=second-value").run("up", "-d")
	p.awaitInPod("app", "echo $MODE; cat /data/runs", "second-value\nran")
	equal(t, "the message", f.served("log", "-1", "--format=%b"), "update app: environment.MODE changed\n    environment.MODE")
	mate := p.teammate()
	mate.run("rollback")
	p.awaitInPod("app", "echo $MODE", "first-value")
	equal(t, "what a rollback has changed", f.served("diff", "--stat", deployed, "main")+f.served("log", "-1", "--format=%s"), "tutti rollback: "+p.name+", revision 3")

	// The plan is about the repository, where Flux has not yet seen this edit.
	f.push(folder+"deployment-app.yaml", strings.Replace(f.served("show", "main:"+folder+"deployment-app.yaml"), "image: busybox", "image: nginx", 1), folder+"NOTES.md", "ours")
	mate.try("plan", "--exit-code").exits(3).says("update app: it was altered by hand", "nginx → busybox")
	p.try("--target", "kubernetes", "down").exits(2).says("is run from Git")
	p.asPlanned("stop", "-t", "0", "app")
	equal(t, "replicas in Git", strings.Contains(f.served("show", "main:"+folder+"deployment-app.yaml"), "replicas: 0"), true)
	p.run("up", "-d")
	equal(t, "the plan after fixing", mate.planned(), "")

	p.run("down", "--dry-run").says("- remove folder ", "a commit takes it off the branch")
	p.asPlanned("down", "-t", "0").says("Kept the data in 1 volume")
	equal(t, "files after down", strings.Replace(f.files(), " "+folder+"NOTES.md", "", 1), "README.md apps/kustomization.yaml apps/theirs.yaml")
	equal(t, "their notes after down", strings.Contains(f.files(), folder+"NOTES.md"), true)
	equal(t, "their kustomization after down", f.served("show", "main:apps/kustomization.yaml")+"\n", theirKustomization)
	equal(t, "objects after down", p.objects("deploy,job,pod,svc,cm,pvc"), "persistentvolumeclaim/data")
	equal(t, "the claim and the namespace", p.kubectl("get", "pvc/data", "namespace/"+p.name, "--output=jsonpath={.items[*].status.phase}{.items[*].metadata.deletionTimestamp}"), "Bound Active")
	equal(t, "an administrator's label", p.kubectl("get", "namespace", p.name, "--output=jsonpath={.metadata.labels.team}"), "blue")
	f.omits("the-s3cret-of-a-file", "t0ken-in-a-command", "w0rd-in-a-config", "first-value", "second-value")
	p.asPlanned("down", "-v")
	equal(t, "objects after down -v", p.objects("pvc,secret"), "")
}

func TestGitOpsNamesWhatIsInTheWay(t *testing.T) {
	t.Parallel()
	// With this, Flux calls nothing applied before its pods are ready. The last wait outlasts the test, and holds
	// one of its four workers until the timeout.
	p, f := newGitProject(t, "wait: true, timeout: 100s")
	const file = `
	services:
	  app: {image: "${IMAGE:-busybox}", command: [sleep, "600"], stop_grace_period: 0s, environment: {MODE: "${MODE:-a}"}, healthcheck: {test: [CMD, "true"]}}`
	p.compose(file + f.target(""))
	p.run("up", "-d")
	head := f.head()

	for setting, message := range map[string]string{
		"REPO=http://" + closedAddress(t) + "/fleet.git": "cannot reach the repository",
		"BRANCH=next":  "follows the branch main, and not next",
		"APPLIER=aps":  `has no Kustomization ` + f.namespace + `/aps`,
		"FOLDER=infra": "applies the path apps, which does not cover infra",
	} {
		p.with(setting).try("-p", p.name+"x", "up", "-d").exits(1).says(message)
	}
	p.with("REPO=https://me:hunter2@example.com/fleet.git").try("up", "-d").exits(2).says("credential helper").omits("hunter2")
	p.compose(file + f.target(`patches: {Deployment: {metadata: {annotations: {key: "${DB_PASSWORD}"}}}}`))
	p.with("DB_PASSWORD=pa55-in-a-patch").try("up", "-d").exits(2).says("a secret value would enter Git in its Deployment/app").omits("pa55")
	p.compose(file + f.target(`patches: {Deployment: {spec: {minReadySeconds: -1}}}`))
	p.try("up", "-d").exits(1).says("finds Deployment/app invalid")
	p.compose(file + f.target(""))
	hook := filepath.Join(f.dir, "hooks", "pre-receive")
	must(t, os.WriteFile(hook, []byte("#!/bin/sh\necho main is protected; exit 1\n"), 0o755))
	p.with("MODE=b").try("up", "-d").exits(1).says("refuses the push to main", "main is protected")
	equal(t, "the Secret after a refused push", p.kubectl("get", "secret/app-env", "--output=jsonpath={.data.MODE}"), "YQ==")
	equal(t, "the head after all that", f.head(), head)
	must(t, os.Remove(hook))

	suspend := func(on bool) {
		f.kubectl("", "patch", "kustomization/apps", "--type=merge", fmt.Sprintf(`--patch={"spec":{"suspend":%v}}`, on))
	}
	suspend(true)
	p.with("MODE=b").try("up", "-d").exits(1).says("the Kustomization "+f.namespace+"/apps is suspended", "flux resume kustomization apps")
	p.run("ps").says("waiting", "is suspended")
	p.with("MODE=b").run("plan").says("nothing to do", "is suspended", "the cluster does not have app as the repository says")

	// Someone else's error is no reason to give up, since they may fix it.
	f.push("apps/theirs.yaml", "kind: [")
	f.reconcile()
	suspend(false)
	up := p.with("MODE=b").start("up", "-d")
	up.awaitOutput("BuildFailed")
	f.push("apps/theirs.yaml", "")
	f.reconcile()
	up.wait().exits(0).says("nothing to commit", "applied "+f.head()[:7])

	p.with("IMAGE="+os.Getenv("LAB_REGISTRY")+"/none").try("up", "-d").exits(1).says("app failed: no such image", "is still serving")

	// With the source gone, only the target can say which branch has the folder.
	f.kubectl("", "delete", "gitrepository/fleet")
	p.compose(file + strings.Replace(f.target(""), "branch: '${BRANCH:-main}', ", "", 1))
	p.run("down", "--dry-run").says("cannot tell where their folder is").omits("remove folder")
	p.run("down", "-t", "0").says("cannot tell where their folder is")
	equal(t, "objects after down", p.objects("deploy,svc"), "")
	p.compose(file + f.target(""))
	p.run("down")
	equal(t, "files after down", f.files(), "apps/kustomization.yaml apps/theirs.yaml")
}

// tell writes a HelmRelease's status, as helm-controller does for a generation. Each condition is TYPE=STATUS=REASON=MESSAGE.
func (p *project) tell(release string, observed, generation int, conditions ...string) {
	p.t.Helper()
	for i, condition := range conditions {
		parts := strings.Split(condition, "=")
		conditions[i] = fmt.Sprintf(`{"type":%q,"status":%q,"reason":%q,"message":%q,"observedGeneration":%d,"lastTransitionTime":"2026-01-02T03:04:05Z"}`, parts[0], parts[1], parts[2], parts[3], generation)
	}
	p.kubectl("patch", "helmrelease/"+release, "--subresource=status", "--type=merge", fmt.Sprintf(`--patch={"status":{"observedGeneration":%d,"conditions":[%s]}}`, observed, strings.Join(conditions, ",")))
}

func (p *project) needHelmReleases() {
	p.t.Helper()
	if p.tryKubectl("", "get", "helmreleases").code != 0 {
		p.t.Skip("needs LAB_HELMRELEASE_CRD")
	}
}

func TestGitOpsFollowsAHelmRelease(t *testing.T) {
	t.Parallel()
	p, f := newGitProject(t, "")
	p.needHelmReleases()
	p.compose(`
	services:
	  cache:
	    provider:
	      type: helm
	      options: {chart: cache, repo: "http://` + closedAddress(t) + `", version: 1.2.3, values: {size: "${SIZE:-small}", auth: {password: v4lue-of-a-chart}}}
	  app: {` + idlePod + `, healthcheck: {test: [CMD, "true"]}}` + f.target(""))

	for theirs, what := range map[string]string{
		`{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: cache}, spec: {interval: 1h, chartRef: {kind: HelmChart, name: theirs}}}`: "HelmRelease/cache",
		`{apiVersion: v1, kind: Secret, metadata: {name: sh.helm.release.v1.cache.v1, labels: {owner: helm, name: cache, version: "1", status: deployed}}}`:    "the Helm release cache",
	} {
		p.tryKubectl("---\n"+theirs, "create", "-f", "-").exits(0)
		p.try("up", "-d").exits(2).says(what, "is not this stack's")
		p.tryKubectl("---\n"+theirs, "delete", "-f", "-").exits(0)
	}

	up := p.start("up", "-d")
	up.awaitOutput("cache: waiting for helm-controller")
	up.awaitOutput("app: ready")
	p.tell("cache", -1, 1, "Reconciling=True=Progressing=Fulfilling prerequisites", "Ready=False=SourceNotReady=HelmChart is not ready")
	up.awaitOutput("cache: SourceNotReady: HelmChart is not ready")
	// What helm would make, with a Secret that is missing.
	p.tryKubectl(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: store, labels: {app.kubernetes.io/managed-by: Helm, helm.toolkit.fluxcd.io/name: cache}},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {terminationGracePeriodSeconds: 0,
    containers: [{name: c, image: busybox, imagePullPolicy: IfNotPresent, command: [sleep, "600"], envFrom: [{secretRef: {name: absent}}]}]}}}}`, "create", "-f", "-").exits(0)
	up.awaitOutput("the Secret absent is missing")
	p.kubectl("delete", "deployment/store")
	p.tell("cache", 1, 1, "Ready=True=InstallSucceeded=Helm install succeeded")
	up.wait().exits(0).says("cache: ready")
	equal(t, "the release", p.kubectl("get", "helmrelease/cache", "--output=jsonpath={.spec.chart.spec.sourceRef.kind} {.spec.chart.spec.version} {.spec.values}"), `HelmRepository 1.2.3 {"size":"small"}`)
	holder := p.kubectl("get", "helmrelease/cache", "--output=jsonpath={.spec.valuesFrom[0].name}")
	equal(t, "its secret values", p.kubectl("get", "secret", holder, `--output=go-template={{index .data "values.yaml" | base64decode}}`), `{"auth":{"password":"v4lue-of-a-chart"}}`)
	equal(t, "the plan", p.planned(), "")

	// The Ready of generation 1 is still there.
	up = p.with("SIZE=large").start("up", "-d")
	up.awaitOutput("cache: waiting for helm-controller")
	p.tell("cache", 2, 2, "Stalled=True=RetriesExceeded=Failed to upgrade after 1 attempt(s)", "Ready=False=UpgradeFailed=Helm upgrade failed: no such size")
	up.wait().exits(1).says("has stalled: Failed to upgrade after 1 attempt(s)", "no such size")
	up = p.with("SIZE=large").start("up", "-d")
	up.awaitOutput("cache: UpgradeFailed: Helm upgrade failed: no such size")
	equal(t, "a second try has been asked for", p.kubectl("get", "helmrelease/cache", `--output=jsonpath={.metadata.annotations.reconcile\.fluxcd\.io/resetAt}`) != "", true)
	p.kubectl("patch", "helmrelease/cache", "--type=merge", `--patch={"spec":{"suspend":true}}`)
	suspended := "the HelmRelease " + p.name + "/cache is suspended"
	up.wait().exits(1).says(suspended)
	p.with("SIZE=large").try("up", "-d").exits(1).says(suspended)

	// Its chart turns out to have nothing that could hold data.
	p.writeChart()
	p.other("helm", "install", "--namespace", p.name, "cache", "./chart")
	p.run("down", "-t", "0").omits("Kept")
	equal(t, "objects after down", p.objects("helmrelease,helmrepository,deploy"), "deployment.apps/broker") // which helm-controller would take
	f.omits("v4lue-of-a-chart")
}

func TestGitOpsInstallsAnAppThatAnotherMachineUpdates(t *testing.T) {
	t.Parallel()
	p, f := newGitProject(t, "")
	p.write("apps/greeter.yaml", `
services:
  app: {`+idlePod+`, environment: {MODE: "${GREETING} ${AUDIENCE}", PASSWORD: "${PASSWORD}"}, healthcheck: {test: [CMD, "true"]}}
x-tutti:
  app:
    title: Greeter
    inputs:
      required: [GREETING]
      properties: {GREETING: {type: string}, AUDIENCE: {type: string, default: all}, PASSWORD: {type: string, format: password}}`)
	p.compose("services: {}" + f.target(""))
	install := func(p *project, args ...string) {
		t.Helper()
		p.try("catalog", "add", "team", p.path("apps"))
		p.run(append([]string{"install", "greeter", "--name", p.name}, args...)...)
	}
	answers := func() string {
		_, content, _ := strings.Cut(f.served("show", "main:apps/"+p.name+"/answers.yaml"), "\n")
		return content
	}
	install(p, "--set", "GREETING=hello", "--set", "PASSWORD=an-4nswer-to-hide")
	install(p.teammate(), "--set", "AUDIENCE=you")
	p.awaitInPod("app", "echo $MODE $PASSWORD", "hello you an-4nswer-to-hide")
	equal(t, "the answers", answers(), "answers:\n  AUDIENCE: you\n  GREETING: hello\napp: greeter\ncatalog: team")
	f.omits("an-4nswer-to-hide")

	// A cluster that has been made anew has only what is in Git.
	p.kubectl("delete", "secret", "tutti."+p.name+".state")
	other := p.teammate()
	other.run("catalog", "add", "team", other.path("apps"))
	other.run("install", "greeter", "--name", p.name, "--dry-run").says("update app")
	p.run("uninstall", p.name, "-v")
	equal(t, "files after uninstall", f.files(), "apps/kustomization.yaml apps/theirs.yaml")
}
