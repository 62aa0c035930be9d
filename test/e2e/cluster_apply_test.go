package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

// servedPods gives every pod the test server, at /bin-dir/server-linux.
const servedPods = `
	      patches:
	        Deployment/api:
	          spec:
	            template:
	              spec:
	                volumes: [{name: bin, hostPath: {path: "${BIN}"}}]
	                containers: [{name: api, volumeMounts: [{name: bin, mountPath: /bin-dir}]}]`

// idlePod ends as soon as its pause is over.
const idlePod = `image: busybox, command: [sh, -c, 'echo hello $$MODE; sleep 600'], stop_grace_period: 0s`

func TestClusterStackFromFirstUpToDown(t *testing.T) {
	underRace(t)
	t.Parallel()
	p := newDeployedProject(t)
	class := p.offerVolumes(1)
	const file = `
	services:
	  setup:
	    image: busybox
	    command: [sh, -c, 'echo ran >>/data/runs']
	    volumes: [data:/data]
	    x-tutti: {job: once}
	  app:
	    <<: {` + idlePod + `}
	    environment: {MODE: "${MODE:-first-value}"}
	    configs: [%[2]s]
	    volumes: [data:/data, ./page.txt:/page.txt:ro]
	    healthcheck: {test: [CMD, test, -s, /data/runs]}
	    depends_on: {setup: {condition: service_completed_successfully}}
	configs: {one: {content: "1"}, two: {content: "2"}}
	volumes: {data: {}}
	x-tutti: {targets: {kubernetes: {storage: {class: %[1]s}}}}`
	p.compose(fmt.Sprintf(file, class, "one"))
	p.write("page.txt", "old page")

	p.run("plan").says("namespace "+p.name, "context lab", "create setup", "create app", "the claim data").omits("first-value")
	equal(t, "objects after a plan", p.objects("deploy,job,secret,cm,pvc,lease"), "")
	p.run("up", "-d").says("namespace "+p.name, "context lab", "app: waiting for setup", "up (revision 1")
	equal(t, "states", p.service("setup").State+" "+p.service("app").State, "completed ready")
	p.run("logs", "app").says("hello first-value")
	stored := p.kubectl("get", "secret", "tutti."+p.name+".state", "--output=jsonpath={.metadata.resourceVersion}")
	p.run("up", "-d").says("ready, unchanged", "revision 1")
	equal(t, "the state after an idle up", p.kubectl("get", "secret", "tutti."+p.name+".state", "--output=jsonpath={.metadata.resourceVersion}"), stored)

	// Someone's copy has all the stack's labels and annotations, and is still not the stack's.
	p.tryKubectl(strings.Replace(p.kubectl("get", "cm/one", "--output=yaml"), "name: one", "name: their-copy", 1), "create", "-f", "-").exits(0)
	p.compose(fmt.Sprintf(file, class, "two"))
	p.write("page.txt", "new page")
	p.run("plan").says("update app", "volumes.1.content", "remove ConfigMap one", "downtime").omits("their-copy", "new page")
	p.run("up", "-d").says("ConfigMap one: removed")
	p.awaitInPod("app", "cat /page.txt /two", "new page2")

	mate := p.teammate()
	for _, question := range []string{"plan", "history"} {
		equal(t, question+" from an empty state folder", mate.run(question, "--json").stdout, p.run(question, "--json").stdout)
	}
	equal(t, "the teammate's plan", mate.planned(), "")
	equal(t, "the teammate's status", fmt.Sprint(mate.status()), fmt.Sprint(p.status()))
	mate.run("rollback")
	p.awaitInPod("app", "cat /page.txt /one", "old page1")
	equal(t, "history", p.outcomes(), "1 succeeded, 2 succeeded, 3 succeeded")

	p.run("down", "-t", "0").says("Kept the data in 1 volume")
	equal(t, "objects after down", p.objects("deploy,job,pod,svc,cm,pvc,lease"), "configmap/their-copy persistentvolumeclaim/data")
	mate.run("up", "-d")
	p.awaitInPod("app", "cat /data/runs", "ran")
	p.tryKubectl(`{apiVersion: v1, kind: Pod, metadata: {name: backup}, spec: {nodeSelector: {never: here},
  containers: [{name: backup, image: busybox}], volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}`, "create", "-f", "-").exits(0)
	p.run("down", "-v", "-t", "0").says("the claim data stays", "the pod backup")
	p.kubectl("delete", "pod/backup")
	p.run("down", "-v")
	equal(t, "objects after down -v", p.objects("deploy,job,pod,svc,cm,pvc,lease,secret"), "configmap/their-copy")
	equal(t, "the teammate's history after down -v", mate.outcomes(), "")
}

// It starts no pod, and so takes no time.
func TestClusterKeepsWhatTheFileHasComeToCallExternal(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	const file = `
	services:
	  app: {image: busybox, deploy: {replicas: 0}, secrets: [key], configs: [settings], volumes: [data:/data]}
	secrets: {key: %s}
	configs: {settings: %s}
	volumes: {data: %s}
	x-tutti: {targets: {kubernetes: {storage: {class: none}}}}`
	const external, all = "{external: true}", "secret/key configmap/settings persistentvolumeclaim/data"
	own := fmt.Sprintf(file, "{file: key.txt}", "{content: calm}", "{}")
	p.write("key.txt", "only-copy")
	p.compose(own)
	p.run("up", "-d")

	p.compose(fmt.Sprintf(file, external, external, external))
	p.run("up", "-d").says("subpath: data").omits("removed", "no longer mounted")
	p.run("down", "-v")
	p.run("down", "-v")
	equal(t, "objects after down -v", p.objects("deploy,secret,cm,pvc"), all)

	p.compose(own)
	p.run("up", "-d")
	p.compose(fmt.Sprintf(file, "{file: key.txt}", "{content: calm}", external))
	p.run("down", "-v")
	equal(t, "claims when no up has seen the file", p.objects("deploy,cm,pvc"), "persistentvolumeclaim/data")
	p.compose(own)
	p.run("down", "-v")
	equal(t, "objects once the file declares them", p.objects("deploy,secret,cm,pvc"), "")
}

func TestClusterDriftAndDailyCommands(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	const app = `
	services:
	  app: {` + idlePod + `, environment: {MODE: calm}, healthcheck: {test: [CMD, "true"]}%s}`
	p.compose(fmt.Sprintf(app, "") + "\n  extra: {" + idlePod + ", deploy: {replicas: 0}}")

	p.kubectl("create", "secret", "generic", "app-env", "--from-literal=theirs=1")
	p.try("up", "-d").exits(2).says("Secret/app-env", "is not this stack's")
	equal(t, "objects after a refusal", p.objects("deploy,svc,secret"), "secret/app-env")
	p.kubectl("delete", "secret", "app-env")
	p.run("up", "-d")

	p.kubectl("rollout", "pause", "deployment/app")
	p.kubectl("set", "env", "deployment/app", "MODE=by-hand", "ADDED=by-hand")
	p.kubectl("scale", "deployment/app", "--replicas=0")
	p.kubectl("delete", "service/app")
	p.kubectl("annotate", "deployment/app", "someone/else=stays")
	p.try("plan", "--exit-code").exits(3).says("altered by hand", "env.ADDED.value", "Service/app", "spec.paused", "replicas: 0 → 1").omits("by-hand", "someone/else")
	p.run("up", "-d")
	equal(t, "plan after fixing", p.planned(), "")
	p.awaitInPod("app", "echo $MODE$ADDED", "calm")
	equal(t, "their annotation", p.kubectl("get", "deployment/app", `--output=jsonpath={.metadata.annotations.someone/else}`), "stays")

	// A first port turns a headless Service into one with an address, and replaces nothing else of the stack.
	p.compose(fmt.Sprintf(app, ", expose: [80]"))
	p.run("up", "-d").says("left as they are: extra")
	equal(t, "headless", p.kubectl("get", "service/app", "--output=jsonpath={.spec.clusterIP}") == "None", false)
	p.run("up", "-d", "--remove-orphans")
	equal(t, "objects without the orphan", p.objects("deploy,svc"), "deployment.apps/app service/app")

	events := p.start("events", "--since", "1h", "app")
	p.run("stop", "-t", "0")
	equal(t, "after stop", p.service("app").State+p.objects("pod"), "stopped")
	events.awaitOutput("destroy")
	p.run("start")
	first := p.instance("app")
	p.run("restart")
	if now := p.service("app"); now.State != "ready" || now.Instances[0].ID == first.ID {
		t.Fatalf("after a restart of %s: %+v", first.Name, now)
	}
	p.run("scale", "app=2").says("ready, 2 instances")
	equal(t, "plan after scale", p.planned(), "scale app")

	p.kubectl("autoscale", "deployment/app", "--min=2", "--max=3")
	equal(t, "plan under an autoscaler", p.planned(), "")
	p.try("scale", "app=1").exits(2).says("autoscaler")
	p.compose(fmt.Sprintf(app, ", expose: [80], deploy: {replicas: 1, labels: {tier: web}}"))
	p.run("up", "-d").says("an autoscaler sets its replicas", "ready, 2 instances")
}

func TestClusterUpdateDropsNoRequest(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(`
	services:
	  api:
	    image: busybox
	    command: [/bin-dir/server-linux]
	    environment: {VERSION: "${VERSION:-0}", SICK: "${SICK:-}"}
	    deploy: {replicas: 2, update_config: {failure_action: rollback}}
	    x-tutti: {endpoints: {http: {port_env: PORT}}, ready: {http: /healthz}, ready_timeout: "${LIMIT:-2m}"}
	x-tutti:
	  targets:
	    kubernetes:
	      expose: {api: {type: NodePort}}` + servedPods)
	p.run("up", "-d")
	url := p.service("api").Endpoints["http"].URL
	awaitNodePort(t, url)
	load := startLoadWith(t, url, false, false, false)
	load.awaitAnswers(t, "0", 2)
	p.with("VERSION=1").run("up", "-d")
	load.awaitAnswers(t, "1", 2)
	// The limit is the sick revision's own, since --wait-timeout would bound the rollback too.
	p.with("VERSION=2", "SICK=1", "LIMIT=10s").try("up", "-d").exits(1).says("was not ready", "Rolled back: revision 2")
	eventually(t, func() error {
		if instances := p.service("api").Instances; len(instances) != 2 {
			return fmt.Errorf("old pods are left: %+v", instances)
		}
		return nil
	})
	load.finish(t)
	equal(t, "answers from the sick revision", load.instancesOf("2"), 0)
	equal(t, "history", p.outcomes(), "1 succeeded, 2 succeeded, 3 failed, 4 succeeded")
}

// awaitNodePort waits for a node to open a new port. It calls from ports that the system gives to no one else, since
// the node remembers a refused call for two minutes, and refuses any other from the same port.
func awaitNodePort(t *testing.T, url string) {
	t.Helper()
	eventually(t, func() error {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{Port: freePort(t)}}
		_, err := answerOf(&http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true, DialContext: dialer.DialContext}}, url)
		return err
	})
}
