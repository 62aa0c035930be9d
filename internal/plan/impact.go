package plan

import (
	"fmt"
	"slices"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func (p *planner) rollout(service *stack.Service) stack.Rollout {
	rollout := service.InstanceRollout(p.Rollback)
	rollout.StartFirst = (rollout.StartFirst || p.overlapsUnasked(service)) && service.Exclusive() == "" && !service.IsJob()
	return rollout
}

// overlapsUnasked is true of an exposed container whose file gives no order, and that has no data for two instances to
// write at once. The public then does not have to wait for its start.
func (p *planner) overlapsUnasked(service *stack.Service) bool {
	deploy := stack.Value(service.Compose.Deploy)
	if len(service.Sites) == 0 || service.Kind() != stack.Container || stack.Value(deploy.UpdateConfig).Order+stack.Value(deploy.RollbackConfig).Order != "" {
		return false
	}
	writes := func(i stack.Instance) bool {
		return slices.ContainsFunc(i.Mounts, func(m stack.Mount) bool { return !m.ReadOnly && m.Source != "" })
	}
	return len(service.Compose.Devices) == 0 && !slices.ContainsFunc(p.replicas[service.Name], writes)
}

const downUntilReady = "it is down from its stop until it is ready again"

// assess says what a step means for the service's callers and its data.
func (p *planner) assess(step *Step, service *stack.Service) {
	instances := map[string]stack.Instance{}
	serving := 0
	for _, instance := range p.replicas[service.Name] {
		if instances[instance.ID] = instance; instance.Live() {
			serving++
		}
	}
	disturbed, replaced := 0, false
	for _, slot := range step.Slots {
		replacesLive := slices.ContainsFunc(slot.Retire, func(id string) bool { return instances[id].Live() })
		if replaced = replaced || replacesLive; replacesLive || slot.Stop {
			disturbed++
		}
		if slot.Keep == "" && len(slot.Retire) > 0 {
			predecessor := slot.Retire[len(slot.Retire)-1]
			if i := slices.IndexFunc(slot.Retire, func(id string) bool { return instances[id].Live() }); i >= 0 {
				predecessor = slot.Retire[i]
			}
			step.handOnVolumes(instances[predecessor], service, p.RenewVolumes)
		}
	}
	if disturbed == 0 {
		return
	}
	p.bounced[service.Name], step.Bounces = true, true

	if replaced && service.Rollout(p.Rollback).StartFirst && service.Exclusive() != "" {
		p.plan.Notices = append(p.plan.Notices, stack.Notice{Service: service.Name, Field: "deploy.update_config.order",
			Message: "start-first is ruled out, so the old instance stops first: " + service.Exclusive()})
	}
	atOnce := step.Rollout.Parallelism
	switch {
	case service.IsJob():
	case p.newSupervisor && service.Kind() == stack.Process:
		step.Downtime = downUntilReady
	case replaced && step.Rollout.StartFirst && !p.NoStart:
		for _, volume := range service.Compose.Volumes {
			if volume.Type == types.VolumeTypeVolume && !volume.ReadOnly {
				step.Data = append(step.Data, fmt.Sprintf("the old and the new instance both write to %s for a moment, as start-first asks", volume.Target))
			}
		}
	case p.NoStart:
		step.Downtime = "it is stopped and not started again"
	case disturbed == serving && (atOnce == 0 || atOnce >= serving):
		step.Downtime = downUntilReady
	}
}

// note says what becomes of a mount, if that is an anonymous volume.
func (s *Step) note(mount stack.Mount, fate string) {
	if mount.Anonymous {
		s.Data = append(s.Data, fmt.Sprintf("the anonymous volume %s at %s %s", stack.ShortID(mount.Source), mount.Target, fate))
	}
}

// leave notes the anonymous volumes that no instance will have any more.
func (s *Step) leave(mounts ...stack.Mount) {
	noted := len(s.Data)
	for _, mount := range mounts {
		s.note(mount, LeftBehind)
	}
	s.LeftBehind = append(s.LeftBehind, s.Data[noted:]...)
}

func (s *Step) handOnVolumes(predecessor stack.Instance, service *stack.Service, renew bool) {
	for _, mount := range predecessor.Mounts {
		switch source := service.SourceAt(mount.Target); {
		case mount.Anonymous && (renew || !service.Inherits(mount)):
			s.leave(mount)
		case mount.Anonymous && predecessor.ImageID != service.ImageID && !service.Inherits(stack.Mount{Target: mount.Target, Anonymous: true}):
			s.note(mount, "moves to the new instance, if the new image has a volume there")
		case mount.Anonymous:
			s.note(mount, "moves to the new instance")
		case mount.Volume && source != mount.Source && len(service.Compose.VolumesFrom) == 0:
			s.Data = append(s.Data, fmt.Sprintf("the volume %s is no longer mounted at %s; its data is kept", mount.Source, mount.Target))
		}
	}
}

// LeftBehind ends a note about data that no instance will have any more.
const LeftBehind = "is left behind"
