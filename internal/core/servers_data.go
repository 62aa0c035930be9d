package core

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tutti/internal/plan"
	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// These bring a built-in server's data to where the server is going to look for it.

// ask runs a script in a server, and returns what it prints.
func (c *controller) ask(ctx context.Context, server stack.Instance, script resource.Script) (string, error) {
	var answer strings.Builder
	err := c.runScript(ctx, server, script, &answer)
	return answer.String(), err
}

// formerSharedRedis returns the database that an earlier release gave a resource on a shared Redis, and reports
// whether its keys are still to be copied.
func (c *controller) formerSharedRedis(spec *stack.Service) (provision, bool) {
	if !stack.Value(spec.Provider).Unshared || c.can.Workloads {
		return provision{}, false
	}
	shared := &stack.Service{Name: spec.Name, Provider: new(*spec.Provider)}
	shared.Provider.Shared = true
	p := c.provisionOf(shared)
	return p, p.Begun && p.Account != nil && !p.Moved
}

// formerServers lists the shared servers that the wanted stack needs once more, to copy its keys.
func (c *controller) formerServers(wanted stack.Stack) (uses []stack.Use) {
	for _, spec := range wanted.Services {
		if old, unmoved := c.formerSharedRedis(spec); unmoved {
			uses = append(uses, c.manager.usesOf(old.Spec)...)
		}
	}
	return uses
}

// moveSharedKeys copies those keys to the resource's own server. The originals stay until `down -v`.
func (x *executor) moveSharedKeys(ctx context.Context, n *node, own stack.Instance) error {
	old, unmoved := x.stack.formerSharedRedis(n.service)
	if !unmoved {
		return nil
	}
	server, shared, err := x.op.startSharedServer(ctx, old.Spec, n.task)
	if err != nil {
		return err
	}
	// Its consumers are about to be replaced, and what they wrote until then would stay behind.
	for _, consumer := range x.order {
		if !slices.Contains(consumer.service.Dependencies(), n.service.Name) {
			continue
		}
		stale := slices.DeleteFunc(x.stack.view.Replicas(consumer.service.Name), func(i stack.Instance) bool {
			return !slices.ContainsFunc(consumer.step.Slots, func(slot plan.Slot) bool { return slices.Contains(slot.Retire, i.ID) })
		})
		if err := x.stack.target.End(ctx, target.Removal{Action: plan.Stop, Service: consumer.service, Instances: stale, Grace: x.op.request.Grace, Reporter: consumer.task.Reporter()}); err != nil {
			return err
		}
	}
	n.task.Progress("copying its keys from " + old.Server)
	for cursor, done := resource.FirstKeys, false; !done; done = cursor == resource.FirstKeys {
		batch, err := server.ask(ctx, shared, old.Account.ExportKeys(cursor))
		if err != nil {
			return err
		}
		if cursor, batch, _ = strings.Cut(batch, "\n"); cursor == "" || strings.Trim(cursor, "0123456789") != "" {
			return fmt.Errorf("%s did not give its keys: %s", shared.Name, cursor)
		}
		if err := x.stack.runScript(ctx, own, resource.ImportKeys(strings.TrimSuffix(batch, "\n")), nil); err != nil {
			return err
		}
	}
	return x.stack.changeProvision(old.Spec, func(p *provision) { p.Moved = true })
}

// hasKeysInside reports whether a plain Redis with no volume, as 8 has none, is to become a resource.
func (c *controller) hasKeysInside(plain stack.Instance, successor *stack.Service) bool {
	folder := resource.DataFolder(resource.Redis)
	if successor == nil || !successor.Provider.OwnServer() || successor.Provider.Type != resource.Redis || resource.OfficialType(plain.Image) != resource.Redis {
		return false
	}
	if !c.can.Workloads {
		return !slices.ContainsFunc(plain.Mounts, func(m stack.Mount) bool { return m.Target == folder })
	}
	running := c.record(plain.Service).Spec
	return plain.Live() && running != nil && running.Provider == nil && running.SourceAt(folder) == "" && !c.hasAnonymousVolume(plain.Service, folder)
}

// carryKeys copies such a container's files to the resource's volume. Redis saves as it stops, whatever its password.
func (x *executor) carryKeys(ctx context.Context, n *node) error {
	copier, copies := x.stack.target.(target.Copier)
	if !copies || len(n.step.Slots) == 0 || len(n.step.Slots[0].Retire) == 0 {
		return nil
	}
	spec := n.service
	plain, exists := x.stack.view.Get(n.step.Slots[0].Retire[0])
	if !exists || !x.stack.hasKeysInside(plain, spec) {
		return nil
	}
	n.task.Progress("copying its keys to its volume")
	if plain.Live() {
		_ = x.stack.runScript(ctx, plain, resource.SaveKeys, nil) // for one that is set not to save by itself
		if err := x.stack.target.End(ctx, target.Removal{Action: plan.Stop, Service: spec, Instances: []stack.Instance{plain}, Grace: new(stack.DefaultDeadline), Reporter: n.task.Reporter()}); err != nil {
			return err
		}
	}
	writer := &stack.Service{Name: spec.Name, Image: spec.Image, ImageID: spec.ImageID, Volumes: spec.Volumes}
	writer.Compose.Image, writer.Compose.Entrypoint, writer.Compose.User, writer.Compose.Volumes = spec.Image, resource.UnpackKeys.Command, spec.Compose.User, spec.Compose.Volumes
	writer.Compose.StdinOpen, writer.Compose.NetworkMode = true, "none"
	var archive bytes.Buffer // Redis has held as much in memory
	if err := copier.Copy(ctx, plain, target.Transfer{Local: "-", Remote: resource.DataFolder(resource.Redis), Out: &archive}); err != nil {
		return fmt.Errorf("its keys could not be copied from %s: %w", plain.Name, err)
	}
	var complaints strings.Builder
	task := target.OneOff{Project: x.plan.Wanted.Project, Service: writer, Name: x.plan.Wanted.Join(spec.Name, "keys")}
	code, err := x.stack.runTask(ctx, task, target.Streams{In: &archive, Out: io.Discard, Err: &complaints}, x.op.journal.Warn)
	if err == nil && code != 0 {
		err = errors.New("its keys could not be copied to its volume: " + complaints.String())
	}
	return err
}

// writesBesideClaim reports whether a Postgres resource's pod may have its data in the volume that its node makes
// for the image, and drops with the container. One that cannot be asked may.
func (c *controller) writesBesideClaim(ctx context.Context, pod stack.Instance) bool {
	record := c.record(pod.Service)
	if !c.can.Workloads || pod.Phase != stack.PhaseRunning || pod.OneOff || record.Spec == nil || !resource.MountsPostgresHome(record.Spec) ||
		c.hasAnonymousVolume(pod.Service, resource.DataFolder(resource.Postgres)) ||
		record.Digest == stack.Value(c.view.Workload(pod.Service)).Digest && !resource.MissesVolume(record.Spec) {
		return false
	}
	answer, _ := c.ask(ctx, pod, resource.WritesToVolume)
	return answer != "yes\n"
}

// rescues reports whether a copy of a Postgres's data on its claim would be used by the pod that comes next.
func (d departure) rescues(pod stack.Instance) bool {
	successor := d.successors[pod.Service]
	return d.redefines && (successor == nil || !resource.MissesVolume(successor))
}

// serversEphemeralPath returns the folder of a Postgres or Redis whose data would go with its pod, or "".
func (c *controller) serversEphemeralPath(ctx context.Context, pod stack.Instance, d departure) string {
	switch {
	case c.can.Workloads && c.hasKeysInside(pod, d.successors[pod.Service]):
		return resource.DataFolder(resource.Redis)
	case !d.rescues(pod) && c.writesBesideClaim(ctx, pod):
		return resource.DataFolder(resource.Postgres)
	}
	return ""
}

// toRescue goes by the records, so it comes before they change.
func (c *controller) toRescue(ctx context.Context, d departure) []stack.Instance {
	return slices.DeleteFunc(slices.Clone(d.instances), func(pod stack.Instance) bool { return !d.rescues(pod) || !c.writesBesideClaim(ctx, pod) })
}

// rescueData copies such data to each pod's claim. The pod takes no more connections then, so it has to go next.
func (op *operation) rescueData(ctx context.Context, pods []stack.Instance) error {
	for _, pod := range pods {
		t := op.journal.Add(stack.Task{Name: "data of " + pod.Service})
		t.Progress("copying it to its claim")
		if err := t.Settle(op.stack.runScript(ctx, pod, resource.RescueData, nil), "copied to its claim; its old pod refuses connections from now on"); err != nil {
			return fmt.Errorf("the data of %s would go with its pod, and cannot be copied to its claim: %s; `tutti stop --yes %s` gives it up", pod.Service, stack.Advice(err), pod.Service)
		}
	}
	return nil
}

// learnVersions notes the version of the data that any server has refused for being of another, where the file leaves
// the version to tutti. That happens only where no record says what made the data. It reports whether there is any.
func (op *operation) learnVersions(ctx context.Context, wanted *stack.Stack, err error) (learnt bool) {
	failed, ok := errors.AsType[*failedError](err)
	if !ok || ctx.Err() != nil {
		return false
	}
	for _, failure := range failed.failures {
		asked := op.request.Stack.Services[failure.Service]
		if asked == nil || asked.Provider == nil && wanted.App == nil {
			continue
		}
		server, spec := op.stack.asServer(asked, wanted.App), wanted.Services[asked.Name]
		if server == nil || !resource.Floats(server.Provider.Image) {
			continue
		}
		var log strings.Builder
		for _, instance := range op.stack.view.Replicas(spec.Name) {
			_ = op.stack.target.Logs(ctx, instance, stack.LogRange{Tail: new(100)}, func(line stack.LogLine) error { // the failure stands without it
				_, err := log.Write(line.Data)
				return err
			})
		}
		major := resource.RefusedMajor(log.String() + strings.Join(failure.Lines, "\n"))
		if major == "" || major == resource.MajorOf(server.Provider.Type, spec.Image) {
			continue
		}
		kept := *spec
		kept.Provider, kept.ImageID = server.Provider, ""
		resource.SetImage(&kept, resource.AtMajor(server.Provider.Image, major))
		if op.stack.changeProvision(server, func(p *provision) { p.Spec, p.Major = &kept, major }) == nil {
			op.journal.Notice(stack.Notice{Service: spec.Name, Message: "its data is of version " + major + ", so it gets the image " + kept.Image})
			learnt = true
		}
	}
	return learnt
}
