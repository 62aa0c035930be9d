package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/target/kube/session"
)

// sessions has a target that lists and watches nothing.
type sessions struct{ *Target }

// OpenSessions calls nothing yet.
func OpenSessions(options target.Options) target.Sessions { return sessions{newTarget(options)} }

func (s sessions) Close() { s.client.Close() }

func (s sessions) Copy(ctx context.Context, instance stack.Instance, transfer target.Transfer) error {
	return session.Copy(ctx, s.client, instance, transfer)
}

// Run puts the cure into its error, since no diagnosis follows.
func (s sessions) Run(ctx context.Context, run target.OneOff, streams target.Streams) (int, error) {
	code, err := s.run(ctx, run, streams)
	if failure, ok := errors.AsType[*stack.Failure](err); ok && failure.Next != "" {
		err = fmt.Errorf("%w; %s", err, strings.TrimSuffix(failure.Next, ", then run `tutti up`"))
	}
	return code, err
}

func (s sessions) run(ctx context.Context, run target.OneOff, streams target.Streams) (int, error) {
	if err := s.Render(run.Stack); err != nil {
		return 0, err
	}
	workload, others, err := objectsOf(run.Stack.Services[run.Service.Name])
	if err != nil {
		return 0, err
	}
	oneOff := session.NewOneOff(run, templateOf(workload), others)
	// With --no-deps, the pod's variables hold the passwords of servers that may never have been started.
	for _, name := range slices.Concat(run.Service.Dependencies(), run.Service.Referred()) {
		if server := stack.Value(run.Stack.Referred[name]); server.Provider.OwnServer() {
			server.Rendering = &stack.Rendering{Password: manifest.PasswordSecret(&server)}
			if err := s.makePassword(ctx, &server); err != nil {
				return 0, err
			}
		}
	}
	if err := parallel.Each(oneOff.Shared, func(o cluster.Object) error { return s.makeIfMissing(ctx, o) }); err != nil {
		return 0, err
	}
	code, err := oneOff.Run(ctx, s.client, streams)
	return code, refusal(refOf(oneOff.Pod), err)
}

// makeIfMissing applies an object as `up` would, which can then take it for its own.
func (t *Target) makeIfMissing(ctx context.Context, o cluster.Object) error {
	live, err := t.client.Get(ctx, cluster.KindOf(o), o.GetName())
	if err == nil && live == nil {
		o.SetResourceVersion("1") // which no object has, and a creation ignores
		if _, err = t.client.Apply(ctx, cluster.KindOf(o), o.GetName(), bodyOf(o), false); apierrors.IsConflict(err) {
			live, err = t.client.Get(ctx, cluster.KindOf(o), o.GetName())
		}
	}
	if err == nil && live != nil && !t.isOurs(live) {
		return &stack.Failure{Reason: t.foreignError(refOf(o))}
	}
	return refusal(refOf(o), err)
}
