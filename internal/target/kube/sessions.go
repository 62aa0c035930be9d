package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"tutti/internal/parallel"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/target/kube/observe"
	"tutti/internal/target/kube/session"
)

// sessions has a target that lists and watches nothing.
type sessions struct{ *Target }

// OpenSessions calls nothing yet.
func OpenSessions(options target.Options) target.Sessions {
	options.View = target.NewView(nil)
	return sessions{newTarget(options, cluster.New(*options.Cluster, options.Env))}
}

func (s sessions) Copy(ctx context.Context, instance stack.Instance, transfer target.Transfer) error {
	return session.Copy(ctx, s.client, instance, transfer)
}

// Run puts the hint into its error, since no diagnosis follows.
func (s sessions) Run(ctx context.Context, run target.OneOff, streams target.Streams) (int, error) {
	code, err := s.run(ctx, run, streams)
	if failure, ok := errors.AsType[*stack.Failure](err); ok && failure.Next != "" {
		err = fmt.Errorf("%w; %s", err, strings.TrimSuffix(failure.Next, observe.ThenUp))
	}
	return code, err
}

func (s sessions) run(ctx context.Context, run target.OneOff, streams target.Streams) (int, error) {
	servers := slices.Concat(run.Service.Dependencies(), run.Service.Referred())
	if len(run.Service.Volumes)+len(servers) > 0 { // the state says what the image needs of volumes, and has a copy of each password
		if head, err := s.client.Get(ctx, cluster.Secrets, s.entryName(stateEntry)); err != nil {
			return 0, s.Explain(err)
		} else if head != nil {
			s.mirror.Put(head)
		}
	}
	if err := s.render(run.Stack, true); err != nil {
		return 0, err
	}
	service := run.Stack.Services[run.Service.Name]
	workload, others, err := objectsOf(service)
	if err != nil {
		return 0, err
	}
	oneOff := session.NewOneOff(run, manifest.TemplateOf(workload), others)
	// With --no-deps, the pod's variables hold the passwords of servers that may never have been started.
	for _, name := range servers {
		if server := stack.Value(run.Stack.Referred[name]); server.Provider.OwnServer() {
			server.Rendering = &stack.Rendering{Password: manifest.PasswordSecret(&server)}
			if err := s.makePassword(ctx, &server); err != nil {
				return 0, err
			}
		}
	}
	if err := s.makeShared(ctx, service, oneOff, streams); err != nil {
		return 0, err
	}
	code, err := oneOff.Run(ctx, s.client, streams)
	return code, refusal(refOf(oneOff.Pod), err)
}

// makeShared makes what a one-off shares with its service, and fills the claims that are new.
func (s sessions) makeShared(ctx context.Context, service *stack.Service, oneOff *session.OneOff, streams target.Streams) error {
	made := make([]cluster.Object, len(oneOff.Shared))
	if err := parallel.Range(len(made), func(i int) error {
		isNew, err := s.makeIfMissing(ctx, oneOff.Shared[i])
		if isNew && cluster.KindOf(oneOff.Shared[i]) == cluster.Claims {
			made[i] = oneOff.Shared[i]
		}
		return err
	}); err != nil {
		return err
	}
	f := s.fillingOf(service, &corev1.PodTemplateSpec{ObjectMeta: oneOff.Pod.ObjectMeta, Spec: oneOff.Pod.Spec}, slices.DeleteFunc(made, func(o cluster.Object) bool { return o == nil }))
	if len(f.claims) == 0 {
		return nil
	}
	say := func(line string) { _, _ = fmt.Fprintln(cmp.Or(streams.Err, io.Discard), line) }
	return s.fill(ctx, f, target.Reporter{Progress: say, Warn: say})
}

// makeIfMissing applies an object as `up` would, which can then take it for its own.
func (t *Target) makeIfMissing(ctx context.Context, o cluster.Object) (made bool, _ error) {
	live, err := t.client.Get(ctx, cluster.KindOf(o), o.GetName())
	if err == nil && live == nil {
		o.SetResourceVersion("1") // which no object has, and a creation ignores
		if _, err = t.client.Apply(ctx, o); apierrors.IsConflict(err) {
			live, err = t.client.Get(ctx, cluster.KindOf(o), o.GetName())
		}
	}
	if err == nil && live != nil && !t.isOurs(live) {
		return false, &stack.Failure{Reason: t.foreignError(refOf(o))}
	}
	return live == nil, refusal(refOf(o), err)
}
