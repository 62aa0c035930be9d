package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// writeChart writes a chart with a Deployment, and with what its values ask for besides.
func (p *project) writeChart() {
	p.write("chart/Chart.yaml", "{apiVersion: v2, name: queue, version: 1.2.3}")
	p.write("chart/values.yaml", "{image: busybox, script: 'echo hello $WORD; sleep 600', word: default}")
	p.write("chart/templates/_pod.tpl", `{{define "pod"}}
  selector: {matchLabels: {app: {{.name}} }}
  template:
    metadata: {labels: {app: {{.name}} }}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - {name: main, image: {{quote .v.image}}, imagePullPolicy: IfNotPresent, command: [sh, -c, {{quote .v.script}}], env: [{name: WORD, value: {{quote .v.word}} }], readinessProbe: {exec: {command: ["true"]}, periodSeconds: 1}}
{{end}}`)
	p.write("chart/templates/all.yaml", `{{if .Values.fail}}{{fail (print "it will not take " .Values.password)}}{{end}}
apiVersion: apps/v1
kind: Deployment
metadata: {name: broker}
spec:
  replicas: 1
  {{template "pod" dict "name" "broker" "v" .Values}}
{{if .Values.class}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec: {{template "pod" dict "name" "agent" "v" .Values}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: {{.Values.class}}, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}]
  {{template "pod" dict "name" "store" "v" .Values}}
{{end}}{{if .Values.hook}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec:
  backoffLimit: 0
  template: {spec: {restartPolicy: Never, containers: [{name: main, image: {{quote .Values.hookImage}}, imagePullPolicy: IfNotPresent, command: [sh, -c, {{quote .Values.hook}}]}]}}
{{end}}`)
}

func (p *project) releases() string {
	p.t.Helper()
	return strings.TrimSpace(p.other("helm", "list", "--namespace", p.name, "--short"))
}

func (p *project) withoutHelm() *project { return p.with("PATH=" + p.t.TempDir()) }

func TestClusterChartFromARepository(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t).with("HELM_CACHE_HOME="+t.TempDir(), "HELM_CONFIG_HOME="+t.TempDir())
	p.writeChart()
	p.other("helm", "package", "chart", "--destination", "repo")
	p.other("helm", "repo", "index", "repo")
	repo := httptest.NewServer(http.FileServer(http.Dir(p.path("repo"))))
	defer repo.Close()
	p.compose(`
	services:
	  mq:
	    provider: {type: helm, options: {chart: queue, repo: "` + repo.URL + `", version: "${VERSION:-1.2.3}", values: {word: "${WORD:-first-word}"}}}
	  check:
	    image: busybox
	    command: [sh, -c, 'echo using $$MQ_RELEASE']
	    depends_on: [mq]
	    x-tutti: {job: once}`)

	p.try("--target", "local", "up", "-d", "mq").exits(2).says("a chart needs a cluster")
	p.withoutHelm().try("up", "-d").exits(2).says("mq", "helm program", "install Helm")
	p.run("plan").says("create mq").omits("first-word")
	equal(t, "objects before the first up", p.objects("deploy,secret"), "")

	p.run("up", "-d").says("Deployment/broker", "check: waiting for mq").omits("first-word")
	equal(t, "releases", p.releases(), "mq")
	equal(t, "state", p.service("mq").State, "ready")
	equal(t, "instance", "pod/"+p.instance("mq").Name, p.kubectl("get", "pods", "--selector=app=broker", "--output=name"))
	p.run("logs").says("hello first-word", "using mq")
	p.run("exec", "-T", "mq", "sh", "-c", "echo inside $WORD").says("inside first-word")

	mate := p.teammate()
	mate.withoutHelm().run("up", "-d").says("mq: ready, unchanged", "revision 1")
	mate.with("VERSION=9.9.9").try("up", "-d").exits(1).says("helm failed", "9.9.9")
	mate.with("WORD=second-word").run("plan").says("update mq", "provider.options.values.word").omits("second-word")
	mate.with("WORD=second-word").run("up", "-d")
	p = p.with("WORD=second-word")
	p.run("logs", "mq").says("hello second-word")
	p.run("plan", "--exit-code")
	p.run("rollback", "1").says("a rollback leaves its release as it is")

	p.kubectl("delete", "deployment/broker")
	p.try("why").says("Deployment/broker is gone")
	p.run("up", "-d")
	p.other("helm", "rollback", "--namespace", p.name, "mq", "1")
	p.run("plan").says("update mq", "made with helm")

	p.run("down").omits("Kept")
	equal(t, "releases after down", p.releases(), "")
	equal(t, "objects after down", p.objects("deploy,pod"), "")

	p.other("helm", "install", "--namespace", p.name, "mq", "./chart")
	p.try("up", "-d").exits(2).says("the Helm release mq", "is not this stack's")
	p.run("down", "-v")
	equal(t, "someone else's release", p.releases(), "mq")
}

func TestClusterChartKeepsItsDataUntilDownV(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.writeChart()
	for _, name := range []string{"dropped", "own"} {
		p.write("chart/templates/"+name+".yaml", `---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: `+name+`}, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)
	}
	p.compose(fmt.Sprintf(`
	services:
	  mq: {provider: {type: helm, options: {chart: ./chart, values: {class: %s, image: "${IMAGE:-busybox}"}}}}`, p.offerVolumes(1)))
	t.Cleanup(func() { p.kubectl("delete", "statefulsets", "--all") })

	// A StatefulSet does not get past such a pod by itself.
	p.with("IMAGE=busybox:no-such-tag").try("up", "-d").exits(1).says("no such image busybox:no-such-tag", "the chart or its values")
	p.try("why").says("mq", "no such image busybox:no-such-tag")
	must(t, os.Remove(p.path("chart/templates/dropped.yaml")))
	p.run("up", "-d").says("Deployment/broker", "StatefulSet/store", "DaemonSet/agent")
	claim := p.kubectl("get", "pvc/data-store-0", "--output=jsonpath={.metadata.uid}")

	p.run("down", "--dry-run").says("= keep release mq")
	p.asPlanned("down").says("Kept the data of mq")
	equal(t, "pods after down", p.objects("pod"), "")
	mate := p.teammate()
	mate.run("plan").says("start mq")
	mate.run("up", "-d")
	equal(t, "instances", len(mate.service("mq").Instances), 3)
	equal(t, "the claim", p.kubectl("get", "pvc/data-store-0", "--output=jsonpath={.metadata.uid}"), claim)

	must(t, os.RemoveAll(mate.path("chart")))
	mate.asPlanned("down", "-v").says("release mq", "claim data-store-0")
	equal(t, "what is left", p.objects("deploy,sts,ds,pod,secret,pvc"), "persistentvolumeclaim/dropped")
}

func TestClusterChartSaysWhatHoldsHelmUp(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.writeChart()
	with := func(values string) *project {
		p.compose(`services: {mq: {provider: {type: helm, options: {chart: ./chart, values: {` + values + `}}}}}`)
		return p
	}
	with("fail: true, password: hush-hush").try("up", "-d").exits(1).says("helm failed", "it will not take").omits("hush-hush")
	with("hook: 'true', hookImage: 'busybox:no-such-tag'").try("up", "-d").exits(1).says("Job/migrate: no such image")
	with("hook: 'echo bad schema; exit 4', hookImage: busybox").try("up", "-d").exits(1).says("Job/migrate: exited with code 4", "bad schema")

	crashing := with("hook: 'true', hookImage: busybox, script: 'echo no licence; exit 7'").start("up", "-d")
	crashing.awaitOutput("no licence")
	p.try("why").says("Deployment/broker", "exited with code 7", "no licence")
	p.run("down")
	crashing.wait().exits(1)
	equal(t, "what is left", p.objects("deploy,job")+p.releases(), "")
}
