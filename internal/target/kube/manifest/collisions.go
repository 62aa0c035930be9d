package manifest

import "tutti/internal/stack"

// clusterConfigMap is in every namespace, and the cluster overwrites it.
var clusterConfigMap = Ref{KindConfigMap, "kube-root-ca.crt"}

// expect records an object that the pods need and that someone else makes.
func (t *translation) expect(ref Ref, what string) {
	if t.expected[ref] == "" {
		t.expected[ref] = what
	}
}

// checkExpected keeps the objects from overwriting what is not the stack's to make.
func (t *translation) checkExpected() {
	t.expect(clusterConfigMap, "the cluster's own certificate")
	if t.result.Namespace == "default" {
		t.expect(Ref{KindService, "kubernetes"}, "the cluster's API")
	}
	for _, name := range t.Target.PullSecrets {
		t.expect(Ref{KindSecret, name}, "in "+t.Target.Field("pull_secrets"))
	}
	for _, o := range objectsOf(t.result.Services) {
		if what := t.expected[RefOf(o)]; what != "" {
			t.note(stack.Notice{Fatal: true, Message: t.made[RefOf(o)].what + " would overwrite " + RefOf(o).String() + ", which is " + what + "; rename one of them"})
		}
	}
}
