package doctor

import (
	"context"
	"errors"
	"strings"

	"tutti/internal/core/store"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/text"
)

const reachHint = "start the cluster or the VPN that leads to it, or choose another context with `kubectl config use-context`"

// clusterChecks covers the current context, and the place of each stack that is up on a cluster.
func (user Checker) clusterChecks(stacks []store.Stack) []check {
	// A context left over from other work is no problem.
	level := Warning
	if user.WantsCluster {
		level = Problem
	}
	checks := []check{{Cluster, "kubernetes", func(ctx context.Context) []verdict {
		at, err := cluster.Resolve(target.Cluster{Files: cluster.Files(user.Env), Context: user.KubeContext}, user.Env)
		if _, none := errors.AsType[*stack.UnreachableError](err); none && !user.WantsCluster {
			return explained(Note, err, "set KUBECONFIG")
		} else if err != nil {
			return explained(level, err, "correct the kubeconfig, or set KUBECONFIG to another")
		}
		return user.examineCluster(ctx, at, level)
	}, verdict{level, "the cluster of the kubeconfig " + strings.Join(cluster.Files(user.Env), ", "), reachHint}}}
	for _, s := range stacks {
		if s.Cluster != nil && s.Bound {
			checks = append(checks, check{Cluster, s.Name, func(ctx context.Context) []verdict { return user.examineCluster(ctx, *s.Cluster, Problem) },
				verdict{Problem, "the cluster at " + s.Cluster.Server, reachHint}})
		}
	}
	return checks
}

// examineCluster gives an error the level that it has for this cluster. With a namespace, it checks the rights there.
func (user Checker) examineCluster(ctx context.Context, at target.Cluster, level Level) []verdict {
	client := cluster.New(at, user.Env)
	defer client.Close()
	release, err := client.Release(ctx)
	if err != nil {
		return explained(level, err, reachHint)
	}
	// Anyone may ask the version, so these also try the credentials.
	var denied []string
	for _, kind := range [][2]string{{"apps", "deployments"}, {"batch", "jobs"}, {"", "services"}, {"", "secrets"}, {"coordination.k8s.io", "leases"}} {
		allowed, err := client.May(ctx, "create", kind[0], kind[1])
		if err != nil {
			return explained(level, err, "log in again, or fetch a new kubeconfig")
		}
		if !allowed {
			denied = append(denied, kind[1])
		}
	}
	verdicts := fine("Kubernetes %s at %s (context %s)", release, at.Server, at.Context)
	if _, old := versionIn(release, 1, 30); old {
		verdicts = append(verdicts, verdict{Warning, "pods cannot pause before they stop, so an update may drop requests", "upgrade the cluster to 1.30 or later"})
	}
	if len(denied) > 0 && at.Namespace != "" && at.Type() == stack.Kubernetes {
		verdicts = append(verdicts, verdict{level, "you may not create " + text.List(denied) + " in the namespace " + at.Namespace,
			"ask for the Role under Rights in the manual's kubernetes.md"})
	}
	return verdicts
}
