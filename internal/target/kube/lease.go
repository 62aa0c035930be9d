package kube

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/kube/cluster"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/text"
)

const (
	// leaseTime is how long a lock outlasts a holder that was killed.
	leaseTime = 15 * time.Second
	renewTime = 3 * time.Second
	// outage is how long an operation waits for an API server that is away.
	outage = 2 * time.Minute

	// annotationHolder says in words who holds a lease.
	annotationHolder = "tutti.holder"
	noteIdentity     = "identity"
)

// lease is the lock while this process holds it.
type lease struct {
	client *cluster.Client
	lost   context.CancelCauseFunc

	mu   sync.Mutex
	held *coordinationv1.Lease
	// renewed is from just before the last write that succeeded.
	renewed time.Time
}

// identity is that of this state folder. Only one daemon runs there, so a lease that has it is of a killed one.
func (t *Target) identity() (string, error) {
	stored, err := t.notes.Load(noteIdentity)
	var identity string
	if err != nil || json.Unmarshal(stored[""], &identity) == nil {
		return identity, err
	}
	identity = strings.ToLower(rand.Text())
	return identity, t.notes.Save(noteIdentity, identity)
}

// Lock implements target.StateBackend.
func (t *Target) Lock(ctx context.Context, options target.LockOptions) (context.Context, func(), error) {
	identity, err := t.identity()
	if err != nil {
		return nil, nil, err
	}
	ctx = cluster.WithRetries(ctx, outage, nil)
	l, err := t.acquire(ctx, identity, options)
	if err != nil || l == nil {
		return ctx, func() {}, t.Explain(err)
	}
	ctx, l.lost = context.WithCancelCause(ctx)
	t.lease.Store(l)
	// It is renewed past a cancellation, while the operation stores how far it has come.
	renewing, stop := context.WithCancel(context.Background())
	var renewer sync.WaitGroup
	renewer.Go(func() {
		for background.Sleep(renewing, renewTime) == nil {
			attempt, cancel := context.WithTimeout(context.Background(), renewTime)
			_ = l.renew(attempt, 0) // what fails is tried again before the next change
			cancel()
		}
	})
	return ctx, func() {
		stop()
		renewer.Wait()
		t.lease.Store(nil)
		l.lost(nil)
		last, cancel := context.WithTimeout(context.Background(), renewTime)
		defer cancel()
		if t.client.DeleteUnchanged(last, l.held) == nil { // otherwise it runs out
			t.mirror.Drop(l.held)
			if t.head() == nil { // the stack has left nothing on the cluster
				_ = t.notes.Delete(noteIdentity) // one that stays is used again
			}
		}
	}, nil
}

// acquire returns nil where there is no namespace, and so nothing to lock.
func (t *Target) acquire(ctx context.Context, identity string, options target.LockOptions) (*lease, error) {
	timeout, cancel := context.WithTimeoutCause(ctx, options.Timeout, fmt.Errorf("someone else was still at work on the stack after %s", text.Duration(options.Timeout)))
	defer cancel()
	var theirs *coordinationv1.Lease
	for madeNamespace := false; ; {
		began := time.Now()
		mine := cluster.Leases.New().(*coordinationv1.Lease)
		mine.Name, mine.Labels, mine.Annotations = t.entryName(""), manifest.Owner(t.stack), map[string]string{annotationHolder: options.Holder}
		mine.Spec = coordinationv1.LeaseSpec{
			HolderIdentity: &identity, LeaseDurationSeconds: new(int32(leaseTime.Seconds())), AcquireTime: new(metav1.NewMicroTime(began)), RenewTime: new(metav1.NewMicroTime(began)),
		}
		write := t.client.Create
		if theirs != nil {
			mine.ResourceVersion, mine.UID, write = theirs.ResourceVersion, theirs.UID, t.client.Update
		}
		written, err := write(ctx, mine)
		switch {
		case err == nil:
			t.mirror.Put(written)
			return &lease{client: t.client, held: written.(*coordinationv1.Lease), renewed: began}, nil
		case apierrors.IsAlreadyExists(err), apierrors.IsConflict(err), theirs != nil && apierrors.IsNotFound(err):
			theirs, err = t.awaitTurn(timeout, identity, options.Waiting)
		case apierrors.IsNotFound(err) && !options.Create:
			return nil, nil
		case apierrors.IsNotFound(err) && !madeNamespace:
			madeNamespace, err = true, t.makeNamespace(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (t *Target) makeNamespace(ctx context.Context) error {
	namespace := cluster.Namespaces.New()
	namespace.SetName(t.client.Namespace)
	_, err := t.client.Create(ctx, namespace)
	if deniesRights(err) {
		return fmt.Errorf("the cluster at %s has no namespace %s, and this user may not make one; have it made, or set `namespace` on the target", t.client.Where().Server, t.client.Namespace)
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// awaitTurn returns the lease once it has run out, or nil once it is gone. It goes by how long the lease stays as it
// is, since its times are by another machine's clock.
func (t *Target) awaitTurn(ctx context.Context, identity string, waiting target.Progress) (*coordinationv1.Lease, error) {
	for {
		found, err := t.client.Get(ctx, cluster.Leases, t.entryName(""))
		if found == nil {
			return nil, err
		}
		theirs := found.(*coordinationv1.Lease)
		if theirs.Labels[manifest.LabelManager] != manifest.Manager {
			return nil, errors.New(t.foreignError(refOf(theirs)))
		}
		if holder := stack.Value(theirs.Spec.HolderIdentity); holder == identity || holder == "" {
			return theirs, nil
		}
		t.mirror.Put(theirs)
		waiting("waiting for " + text.OneLine(theirs.Annotations[annotationHolder]))
		watch, cancel := context.WithTimeout(ctx, leaseTime)
		unchanged := t.mirror.Await(watch, func() bool {
			now := t.mirror.Get(cluster.Leases, theirs.Name)
			return now == nil || now.GetResourceVersion() != theirs.ResourceVersion
		}) != nil
		cancel()
		// While the server was away, its holder could not renew it.
		if ctx.Err() != nil || unchanged && t.mirror.SoundFor(leaseTime) {
			return theirs, context.Cause(ctx)
		}
	}
}

// renew does nothing if that was last done within a time.
func (l *lease) renew(ctx context.Context, within time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	// The monotonic clock stands still while a laptop sleeps.
	for next := l.held; max(time.Since(l.renewed), time.Since(l.renewed.Round(0))) >= within; {
		began := time.Now()
		next = next.DeepCopy()
		next.Spec.RenewTime = new(metav1.NewMicroTime(began))
		written, err := l.client.Update(ctx, next)
		if err == nil {
			l.held, l.renewed = written.(*coordinationv1.Lease), began
			return nil
		}
		if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		// The answer to an earlier renewal may have been lost.
		found, err := l.client.Get(ctx, cluster.Leases, next.Name)
		if err != nil {
			return err
		}
		now, _ := found.(*coordinationv1.Lease)
		if now == nil || stack.Value(now.Spec.HolderIdentity) != *l.held.Spec.HolderIdentity {
			err := errors.New("the stack's lock was lost, and someone else may have deployed since; `tutti plan` shows what is left to do")
			l.lost(err)
			return err
		}
		next = now
	}
	return nil
}

// fence comes before each change, so that one who has lost the lock makes none.
func (t *Target) fence(ctx context.Context) error {
	l := t.lease.Load()
	if l == nil {
		return errors.New("the stack is not locked")
	}
	return t.Explain(l.renew(ctx, leaseTime/2))
}

// Locked implements target.StateBackend.
func (t *Target) Locked() bool {
	held, ok := t.mirror.Get(cluster.Leases, t.entryName("")).(*coordinationv1.Lease)
	return ok && time.Since(stack.Value(held.Spec.RenewTime).Time) < leaseTime
}
