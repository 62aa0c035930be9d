package plan

import (
	"slices"

	"tutti/internal/stack"
)

// Drop selects the data that a removal deletes; nil keeps all. In a plan it is the rule for what may go. In an
// operation it is that plan's list.
type Drop func(Data) bool

// Takes reports whether some data goes.
func (d Drop) Takes(data Data) bool { return d != nil && d(data) }

// TeardownRules say what is to go.
type TeardownRules struct {
	// Removals come first, and their steps take along what is the services' own.
	Removals []ServiceRemoval
	// All is set where what the services share goes too. The fields below count only then.
	All  bool
	Drop Drop
	// Only, unless it is nil, holds the named volumes that the teardown is about. It does not mention the others.
	Only map[string]bool
	// Spared names the services that stay. With any, so does all that services may share but
	// the data that Drop takes and the networks that KeepNetworks lacks.
	Spared       []string
	KeepNetworks []string
}

// ServiceRemoval takes some instances of a service, or with Whole the service itself.
type ServiceRemoval struct {
	Service   string
	Instances []stack.Instance
	Whole     bool
	// Drop selects among the anonymous volumes of the instances' replicas.
	Drop Drop
}

// TeardownPlan is what becomes of an inventory.
type TeardownPlan struct {
	// Steps are shown.
	Steps []ResourceStep
	// Stages are carried out in order, once the instances have gone. The steps of one may run side by side.
	// A hold changes neither their number nor their order.
	Stages [][]ResourceStep
	Left   Leftovers
}

// Leftovers is what a teardown leaves.
type Leftovers struct {
	Volumes []string
	// Held are the volumes that were to go, but that someone else uses.
	Held []string
	// Resources are the services whose Helm releases are kept for their data.
	Resources []string
	Notices   []stack.Notice
}

// HasData reports whether any data is left.
func (l Leftovers) HasData() bool { return len(l.Volumes)+len(l.Held)+len(l.Resources) > 0 }

// These kinds and actions are only in the stages of a teardown.
const (
	Routes = "routes"
	Notes  = "notes"
	// Remembered is a RememberedVolume. The step's User is its service, and its Key the path.
	Remembered = "anonymous volume"

	// Disown leaves something in place, as no longer the stack's.
	Disown Action = "disown"
)

// Teardown decides what goes and what stays. No step deletes data that a Drop has not taken.
func Teardown(inventory Inventory, rules TeardownRules) TeardownPlan {
	if !rules.All {
		rules = TeardownRules{Removals: rules.Removals}
	}
	t := &teardown{Inventory: inventory, TeardownRules: rules}
	if t.Routes && t.endsStack() {
		t.stage(ResourceStep{Kind: Routes, Action: Remove})
	}
	claims := slices.Concat(t.Claims, t.releases())
	anonymous, lasting := t.anonymous()
	if t.All {
		t.objects()
		t.stage(slices.Concat(t.shared(), t.data(t.Volumes), t.claims(claims))...)
		t.passwords()
		t.Left.Volumes = slices.Concat(t.Left.Volumes, t.Unlisted, lasting)
	}
	t.show(anonymous...)
	if t.Folder != nil && t.endsStack() {
		t.show(ResourceStep{Kind: Folder, Name: t.Folder.Path, Action: Remove, Reason: "a commit takes it off the branch " + t.Folder.Branch})
	}
	var last []ResourceStep
	if t.Notes && t.endsStack() && t.Drop != nil && !t.Left.HasData() {
		last = []ResourceStep{{Kind: Notes, Action: Remove}}
	}
	t.stage(last...)
	t.Left.Notices = append(t.Left.Notices, t.Notices...)
	if t.InstanceNotice != "" && slices.ContainsFunc(t.Removals, func(r ServiceRemoval) bool { return len(r.Instances) > 0 }) {
		t.Left.Notices = append(t.Left.Notices, stack.Notice{Message: t.InstanceNotice})
	}
	return t.TeardownPlan
}

type teardown struct {
	Inventory
	TeardownRules
	TeardownPlan
}

const goesDown = "the stack goes down"

func (i Item) step(action Action, reason string) ResourceStep {
	return ResourceStep{Kind: i.Kind, Name: i.Name, ID: i.ID, Action: action, Reason: reason}
}

func (i Item) deleting(reason string) ResourceStep {
	step := i.step(Remove, reason)
	step.Deletes = &i.Deletion
	return step
}

func (t *teardown) show(steps ...ResourceStep) { t.Steps = append(t.Steps, steps...) }

func (t *teardown) stage(steps ...ResourceStep) {
	if t.All {
		t.Stages = append(t.Stages, steps)
	}
}

func (t *teardown) endsStack() bool { return t.All && len(t.Spared) == 0 }

func (t *teardown) covers(service string) bool { return t.All && !slices.Contains(t.Spared, service) }

func (t *teardown) removes(service string) bool {
	return slices.ContainsFunc(t.Removals, func(r ServiceRemoval) bool { return r.Whole && r.Service == service })
}

// releases returns the claims that the uninstalled ones leave.
func (t *teardown) releases() (claims []Item) {
	for _, release := range t.Releases {
		removed, uninstalls := t.removes(release.Name), "helm uninstalls it"
		if release.Controlled {
			uninstalls = "helm-controller uninstalls it"
		}
		unlisted := slices.ContainsFunc(release.Deleted, func(claim Item) bool { return !t.Drop.Takes(claim.Data) })
		switch {
		case slices.Contains(t.Spared, release.Name), !removed && !t.All:
		case release.HoldsData && t.Drop.Takes(release.Data) && !unlisted:
			step := release.deleting(uninstalls + ", and " + DeletesData)
			t.show(step)
			t.stage(step)
			for _, claim := range release.Deleted {
				t.show(claim.deleting("it goes with the release " + release.Name + ", and " + DeletesData))
			}
			claims = append(claims, release.Left...)
		case !release.HoldsData && (removed || t.Drop != nil || release.Controlled):
			t.show(release.step(Remove, uninstalls))
			t.stage(release.step(Remove, uninstalls))
		default:
			t.show(release.step(Keep, KeepsData))
			t.Left.Resources = append(t.Left.Resources, release.Name)
			if release.Controlled {
				t.stage(release.step(Stop, KeepsData))
			}
		}
	}
	return claims
}

// anonymous returns the steps to show, and the names of the volumes that stay for a later instance.
func (t *teardown) anonymous() (shown []ResourceStep, lasting []string) {
	var work []ResourceStep
	for _, volume := range t.Anonymous {
		drop, affected, mounted := t.removalOf(volume)
		step := ResourceStep{Kind: Volume, Name: stack.ShortID(volume.Name), Action: Keep, Reason: "it was at " + volume.Path + " in an earlier instance, and "}
		action := Keep
		switch {
		case affected && drop.Takes(volume.Data):
			action, step.Action, step.Reason, step.Deletes = Remove, Remove, step.Reason+"is deleted", &volume.Deletion
		case volume.Lasting:
			step.Reason, lasting = step.Reason+"is kept for the next", append(lasting, step.Name)
		default:
			action, step.Reason = Disown, step.Reason+LeftBehind
		}
		if !affected || mounted { // the step of its instance tells of it
			continue
		}
		if shown = append(shown, step); action != Keep {
			work = append(work, ResourceStep{Kind: Remembered, Name: volume.Name, User: volume.Service, Key: volume.Path, Action: action, Deletes: step.Deletes})
		}
	}
	t.stage(work...)
	slices.Sort(lasting)
	return shown, lasting
}

// removalOf returns the rule for a volume, whether its replica goes, and whether an instance that goes mounts it.
func (t *teardown) removalOf(volume RememberedVolume) (drop Drop, affected, mounted bool) {
	drop, affected = t.Drop, t.covers(volume.Service)
	for _, removal := range t.Removals {
		for _, instance := range removal.Instances {
			if !instance.OneOff && instance.Service == volume.Service && instance.Index == volume.Index {
				drop, affected = removal.Drop, true
			}
			mounted = mounted || slices.ContainsFunc(instance.Mounts, func(m stack.Mount) bool { return m.Source == volume.Name })
		}
	}
	return drop, affected, mounted
}

// objects does not show those that go with their service.
func (t *teardown) objects() {
	var disowned, removed []ResourceStep
	for _, object := range t.Objects {
		if t.endsStack() && !t.removes(object.Service) {
			removed = append(removed, object.step(Remove, goesDown))
		}
	}
	t.show(removed...)
	for _, object := range t.Borrowed {
		if object.Kind == ClaimObject && t.covers(object.Service) || t.endsStack() && !t.removes(object.Service) {
			t.show(object.step(Keep, "the file has come to call it external"))
			disowned = append(disowned, object.step(Disown, ""))
		}
	}
	t.stage(disowned...)
	t.stage(removed...)
}

// ClaimObject is the kind that a claim has among a cluster's objects.
const ClaimObject = "PersistentVolumeClaim"

// unlessHeld shows a removal and returns it, or else shows why its item stays.
func (t *teardown) unlessHeld(step ResourceStep) []ResourceStep {
	hold, held := t.Holds[Deletion{step.Kind, step.Name}]
	if !held {
		t.show(step)
		return []ResourceStep{step}
	}
	t.show(ResourceStep{Kind: step.Kind, Name: step.Name, Action: Keep, Reason: hold.Reason, Held: step.Deletes != nil})
	if step.Deletes != nil {
		t.Left.Held = append(t.Left.Held, step.Name)
	}
	if hold.Notice != "" {
		t.Left.Notices = append(t.Left.Notices, stack.Notice{Message: hold.Notice})
	}
	return nil
}

// shared returns the removals of images and networks.
func (t *teardown) shared() (work []ResourceStep) {
	for _, image := range t.Images {
		work = append(work, t.unlessHeld(image.step(Remove, "it is removed on request"))...)
	}
	reason := goesDown
	if !t.endsStack() {
		reason = "no service that stays is on it"
	}
	for _, network := range t.Networks {
		if !slices.Contains(t.KeepNetworks, network.Name) {
			work = append(work, t.unlessHeld(network.step(Remove, reason))...)
		}
	}
	return work
}

func (t *teardown) claims(claims []Item) []ResourceStep {
	return t.data(slices.DeleteFunc(claims, func(claim Item) bool { return !t.covers(claim.Service) }))
}

// data returns the removals of volumes or claims. Those that Drop spares are shown last.
func (t *teardown) data(items []Item) (work []ResourceStep) {
	var kept []ResourceStep
	reason := KeepsData
	if t.Drop != nil && t.Only != nil {
		reason = "another service mounts it, or the file does not declare it as its own, so " + KeepsData
	} else if t.Drop != nil {
		reason = "the file does not declare it as its own, so " + KeepsData
	}
	for _, item := range items {
		if t.Only != nil && item.Volume != "" && !t.Only[item.Volume] {
			continue
		}
		if t.Drop.Takes(item.Data) {
			work = append(work, t.unlessHeld(item.deleting(DeletesData))...)
		} else {
			kept, t.Left.Volumes = append(kept, item.step(Keep, reason)), append(t.Left.Volumes, item.Name)
		}
	}
	t.show(kept...)
	return work
}

// passwords go only with the last claim.
func (t *teardown) passwords() {
	if !t.endsStack() {
		return
	}
	var work []ResourceStep
	for _, password := range t.Passwords {
		if len(t.Left.Volumes)+len(t.Left.Held) == 0 && t.Drop.Takes(password.Data) {
			work = append(work, password.deleting("it goes with the data that it is the key to"))
			t.show(work[len(work)-1])
		} else {
			t.show(password.step(Keep, "it lasts as long as the data that it is the key to"))
		}
	}
	t.stage(work...)
}
