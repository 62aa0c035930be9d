package e2e

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

func TestClusterNamesWhatMayRecoverAndWaitsForIt(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(`
	x-idle: &idle {` + idlePod + `}
	services:
	  sick: {<<: *idle, healthcheck: {test: 'test -e /tmp/well || { echo no database yet; exit 1; }'}}
	  choosy: {<<: *idle}
	  needy: {<<: *idle, secrets: [theirs]}
	  unset: {<<: *idle, configs: [settings]}
	  stateful: {<<: *idle, volumes: [data:/data]}
	  front: {<<: *idle, deploy: {replicas: 0}, depends_on: {sick: {condition: service_healthy}}}
	secrets: {theirs: {external: true}}
	configs: {settings: {external: true}}
	volumes: {data: {}}
	x-tutti:
	  targets:
	    kubernetes:
	      storage: {class: ` + p.name + `}
	      patches: {Deployment/choosy: {spec: {template: {spec: {nodeSelector: {` + p.name + `: here}}}}}}`)
	causes := map[string]string{
		"sick":     "its check fails: no database yet",
		"choosy":   "no node fits: 0/1 nodes are available: 1 node(s) didn't match Pod's node affinity/selector",
		"needy":    "the Secret theirs is missing",
		"unset":    "the ConfigMap settings is missing",
		"stateful": "the claim data is unbound",
	}
	up := p.start("up", "-d")
	for service, cause := range causes {
		up.awaitOutput(service + ": " + cause)
	}
	p.teammate().run("why").says("no database yet", causes["choosy"]+"\n", causes["needy"], causes["unset"], causes["stateful"], "`storage.class`")

	p.kubectl("create", "secret", "generic", "theirs", "--from-literal=theirs=1")
	p.kubectl("create", "configmap", "settings", "--from-literal=settings=1")
	p.kubectl("label", "nodes", "--all", p.name+"=here")
	t.Cleanup(func() { p.kubectl("label", "nodes", "--all", p.name+"-") })
	p.offerVolumes(1)
	p.awaitInPod("sick", "touch /tmp/well; echo done", "done")
	up.wait().exits(0)
}

func TestClusterFailsEarlyOnACrashLoopButNotOnMemory(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose("services: {crash: {" + idlePod + "}}")
	p.run("up", "-d")
	// With no check, a pod counts as up, and displaces the old one, if a busy node is slow to report its exit.
	p.compose(`
	x-unwell: &unwell {image: busybox, stop_grace_period: 0s, healthcheck: {test: [CMD, 'false']}}
	services:
	  crash: {<<: *unwell, command: [sh, -c, 'exec >&2; echo starting; echo "KeyError: DATABASE_URL"; exit 3']}
	  hungry: {<<: *unwell, command: [sh, -c, 'x=0123456789; while :; do x=$$x$$x; done'], mem_limit: 16m}
	  front: {` + idlePod + `, depends_on: {crash: {condition: service_healthy}}}`)
	p.try("up", "-d", "--wait-timeout", "600").exits(1).
		says("its last line: KeyError: DATABASE_URL", "✗ crash failed: crash loop: exited with code 3", "| starting", "Revision 1 is still serving").
		says("out of memory: it was killed at its limit of 16Mi").omits("hungry failed", "was not ready")
	p.run("why", "hungry").says("out of memory", "raise its memory limit")
}

func TestClusterFailsAtOnceOnWhatCannotRecover(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	const file = "services: {app: {image: %s, command: [%s, '600'], stop_grace_period: 0s, healthcheck: {test: [CMD, 'true']}%s}}"
	failsWith := func(image, program, more string, texts ...string) {
		t.Helper()
		p.compose(fmt.Sprintf(file, image, program, more))
		p.try("up", "-d", "--wait-timeout", "600").exits(1).says(texts...).omits("was not ready")
	}
	p.compose(fmt.Sprintf(file, "busybox", "sleep", ""))
	p.run("up", "-d")
	serving := p.instance("app").Name

	// The pod of revision 1 stays ready throughout, and must not count for a later one.
	failsWith(os.Getenv("LAB_REGISTRY")+"/library/busybox:nope", "sleep", "", "no such image", "busybox:nope", "Revision 1 is still serving")
	failsWith("busybox", "slep", "", "its program cannot be run", `"slep"`)
	p.kubectl("label", "namespace", p.name, "pod-security.kubernetes.io/enforce=baseline")
	failsWith("busybox", "sleep", ", privileged: true", "admission refuses its pod", "violates PodSecurity")
	p.run("rollback")
	equal(t, "the pod after three failures and a rollback", p.service("app").Instances[0].Name, serving)
}

func TestClusterWaitsForAQuotaUntilTheDeadline(t *testing.T) {
	t.Parallel()
	p := newDeployedProject(t)
	p.compose(`
	services:
	  app: {` + idlePod + `, healthcheck: {test: [CMD, "true"]}}
	  task: {image: busybox, command: [sh, -c, 'echo no table; exit 4'], profiles: [task], x-tutti: {job: always}}`)
	p.kubectl("create", "quota", "small", "--hard=pods=0")
	p.kubectl("wait", "quota/small", "--for=jsonpath={.status.used.pods}=0")
	p.interruptUpAt("a quota leaves no room for its pod")
	p.try("up", "-d", "--wait-timeout", "2").exits(1).says("it was not ready in", "a quota leaves no room for its pod", "exceeded quota: small")
	p.kubectl("delete", "quota", "small")
	p.run("up", "-d")
	p.try("up", "-d", "task").exits(1).says("task failed", "exited with code 4", "| no table")
}

// interruptUpAt leaves a stack with a cause that has already been reported, so that no deadline can come first.
func (p *project) interruptUpAt(cause string) {
	p.t.Helper()
	up := p.start("up", "-d")
	up.awaitOutput(cause)
	up.signal(syscall.SIGINT).wait().exits(130)
}
