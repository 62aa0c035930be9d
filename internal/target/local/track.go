package local

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/gateway"
	"tutti/internal/stack"
	"tutti/internal/target"
)

const memoPrefix = "instance/"

// memo is what this target knows of an instance that its runtime does not. It is stored, so that it outlives
// the daemon.
type memo struct {
	// Run is the start time of the run that Health, Output and Stopped are about.
	Run     time.Time    `json:"run,omitzero"`
	Health  stack.Health `json:"health,omitempty"`
	Output  string       `json:"output,omitempty"`
	Stopped bool         `json:"stopped,omitempty"`
	// End is when a run that was stopped ended, in Unix nanoseconds. Triton then no longer tells its start.
	End int64 `json:"end,omitempty"`
	// Adopted is the digest that another tool's instance was found to match.
	Adopted string `json:"adopted,omitempty"`
	// Settings are the changeable ones as they were first seen.
	Settings map[string]string `json:"settings,omitempty"`
}

// tracked is one instance. Target.mu guards it.
type tracked struct {
	raw        stack.Instance
	rawChanged background.Signal
	memo       memo
	stored     memo
	// stopping counts the stops under way. held keeps a new instance from traffic until its rollout accepts it.
	stopping   int
	held       bool
	succession succession

	stopProbing func()
	checkFails  bool
	// judged ends when the first run that was seen has a verdict, or needs none.
	judged     context.Context
	markJudged func()
}

// sink takes the drivers' reports.
type sink struct{ *Target }

func (t sink) Put(raw stack.Instance) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.instances[raw.ID]
	if i == nil {
		i = &tracked{memo: t.memos[raw.ID], stored: t.memos[raw.ID]}
		i.judged, i.markJudged = context.WithCancel(context.Background())
		t.instances[raw.ID] = i
		delete(t.memos, raw.ID)
	}
	i.raw = raw
	i.rawChanged.Fire()
	if i.memo.Settings == nil {
		i.memo.Settings = raw.Settings
	}
	var end int64
	if t.forgetsStarts && !raw.Live() && !raw.FinishedAt.IsZero() {
		end = raw.FinishedAt.UnixNano()
	}
	newRun := !raw.StartedAt.Equal(i.memo.Run) && (end == 0 || end != i.memo.End)
	if newRun {
		i.memo.Run, i.memo.Health, i.memo.Output, i.memo.Stopped = raw.StartedAt, "", "", i.memo.Stopped && i.stopping > 0
		i.checkFails = false
	}
	if i.memo.Stopped = i.memo.Stopped || raw.Stopped; i.memo.Stopped && end != 0 {
		i.memo.End = end
	}

	probed := raw.Phase == stack.PhaseRunning && raw.Checks.Any() && !raw.OneOff
	if i.stopProbing != nil && (newRun || !probed) {
		i.stopProbing()
		i.stopProbing = nil
	}
	if probed && i.stopProbing == nil {
		var ctx context.Context
		ctx, i.stopProbing = context.WithCancel(t.lifetime)
		t.probe(ctx, i)
	}
	if !probed || i.memo.Health != "" {
		i.markJudged()
	}
	t.publish(i)
}

func (t sink) Drop(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.instances[id]
	if i == nil {
		return
	}
	if i.stopProbing != nil {
		i.stopProbing()
	}
	i.markJudged()
	delete(t.instances, id)
	t.view.Drop(id)
	t.routes.touch(i.raw.Service)
	t.forget(id)
}

func (t sink) Unreachable(kind stack.Kind, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	reason := ""
	if err != nil {
		reason = err.Error()
	}
	if t.unreachable[kind] == reason {
		return
	}
	t.unreachable[kind] = reason
	for _, i := range t.instances {
		if i.raw.Kind == kind {
			t.publish(i)
		}
	}
}

func (t *Target) forget(id string) {
	if err := t.notes.Delete(memoPrefix + id); err != nil {
		slog.Warn("cannot delete an instance's note", "error", err)
	}
}

// update changes what is known of an instance, if it is still there.
func (t *Target) update(id string, change func(*tracked)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := t.instances[id]; i != nil {
		change(i)
		t.publish(i)
	}
}

// publish stores the memo if it changed, and shows the instance with the memo laid over it.
func (t *Target) publish(i *tracked) {
	if t.lifetime.Err() != nil {
		return
	}
	// A check's output changes too often to store each time, and a run's time says nothing by itself.
	before, after := i.stored, i.memo
	if before.Output, after.Output = "", ""; after.Health == "" && !after.Stopped {
		after.Run = before.Run
	}
	if !reflect.DeepEqual(before, after) {
		if err := t.notes.Save(memoPrefix+i.raw.ID, i.memo); err != nil {
			slog.Warn("cannot store an instance's note", "instance", i.raw.Name, "error", err)
		} else {
			i.stored = i.memo
		}
	}

	shown := i.raw
	shown.Digest = cmp.Or(shown.Digest, i.memo.Adopted)
	shown.Stopping, shown.Stopped, shown.Unknown = i.stopping > 0 || shown.Stopping, i.memo.Stopped, cmp.Or(t.unreachable[shown.Kind], shown.Unknown)
	shown.Drift = stack.DiffFields(shown.Settings, i.memo.Settings)
	shown.Health, shown.CheckOutput = "", ""
	shown.Backends = t.routes.placement(shown.Service).backendsOf(i.raw, t.networkOwner(i.raw))
	if i.stopProbing != nil {
		shown.Health, shown.CheckOutput, shown.CheckFails = cmp.Or(i.memo.Health, stack.HealthPending), i.memo.Output, i.checkFails
	}
	t.view.Put(shown)
	t.routes.touch(shown.Service)
}

// networkOwner returns the instance that has the addresses and published ports of another. The caller holds mu.
func (t *Target) networkOwner(instance stack.Instance) stack.Instance {
	for _, id := range instance.Joined {
		if host := t.instances[id]; host != nil && len(instance.Addresses) == 0 && instance.DirectHost == "" {
			return host.raw
		}
	}
	return instance
}

// republish shows a service's instances anew, after its names have changed.
func (t *Target) republish(service string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, i := range t.instances {
		if i.raw.Service == service {
			t.publish(i)
		}
	}
}

// backends lists where an endpoint's traffic may go: to the replicas that run and are not known to be unfit.
func (t *Target) backends(service, endpoint string) (backends []string, offered bool) {
	replicas := t.view.Replicas(service)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, replica := range replicas {
		i := t.instances[replica.ID]
		offered = offered || replica.Live() && replica.Backends[endpoint] != ""
		fit := i != nil && !i.held && !replica.Stopping && replica.Phase == stack.PhaseRunning &&
			(replica.Health == "" || replica.Health == stack.HealthPassing)
		if address := replica.Backends[endpoint]; fit && address != "" {
			backends = append(backends, address)
		}
	}
	slices.Sort(backends)
	return backends, offered
}

// describe tells the gateway whose addresses a route has, and how long callers wait for a successor.
func (t *Target) describe(service string, route *gateway.Route) {
	replicas, engine := t.view.Replicas(service), t.docker()
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, replica := range replicas {
		i := t.instances[replica.ID]
		if i == nil {
			continue
		}
		route.Hold = max(route.Hold, i.succession.holdFor(replica))
		for _, address := range replica.Backends {
			if engine == nil || replica.Kind != stack.Container || !slices.Contains(route.Backends, address) {
				continue
			}
			if holder, moves := engine.Holder(t.networkOwner(i.raw), address); moves {
				if route.Containers == nil {
					route.Containers = map[string]gateway.Container{}
				}
				route.Containers[address] = holder
			}
		}
	}
}

func load[T any](notes target.Notes, prefix string) (map[string]T, error) {
	stored, err := notes.Load(prefix)
	values := make(map[string]T, len(stored))
	for key, data := range stored {
		var value T
		if err := json.Unmarshal(data, &value); err != nil {
			return nil, fmt.Errorf("the stored note %s%s: %w", prefix, key, err)
		}
		values[key] = value
	}
	return values, err
}
