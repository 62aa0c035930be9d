package core

import (
	"errors"
	"maps"
	"slices"
	"time"

	"tutti/internal/stack"
)

// Revive starts again what a reboot has ended and no restart policy brings back. It is for a server, where a stack is
// meant to stay up even if its file was written for a laptop. Wake comes first.
func (m *Manager) Revive() error {
	var errs []error
	for _, c := range m.all() {
		header := c.header()
		if !c.isStored() || header.Down || c.can.SharedState || c.state().current != nil {
			continue
		}
		request := Request{ID: NewID(), Kind: Start, NoDeps: true, Connection: header.Connection, Env: header.Env}
		if request.Services = endedByReboot(c.allRecords(), stack.Replicas(c.view.All())); len(request.Services) == 0 {
			continue
		} else if header.OnDemand { // which a start by hand would end
			request.Cause = "the server has rebooted"
		}
		_, _, err := c.begin(request, true)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// shutdownTime is how long a machine may take over ending its containers.
const shutdownTime = 2 * time.Minute

// endedByReboot leaves out what a user has stopped, jobs, and services that say `restart: "no"`. An exit with 0 may be a
// worker's answer to the shutdown or the end of its work, so it counts only if it came with the others.
func endedByReboot(records map[string]stack.Record, replicas map[string][]stack.Instance) (names []string) {
	ended := func(i stack.Instance) bool { return i.Phase == stack.PhaseExited && i.Unknown == "" }
	var shutdown time.Time
	for name, record := range records {
		for _, i := range replicas[name] {
			if ended(i) && !record.Idle && !record.Spec.IsJob() && (record.Spec.IsServer() || i.ExitCode != 0) && i.FinishedAt.After(shutdown) {
				shutdown = i.FinishedAt
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(records)) {
		spec := records[name].Spec
		cut := func(i stack.Instance) bool {
			return ended(i) && (spec.IsServer() || i.ExitCode != 0 || !shutdown.IsZero() && shutdown.Sub(i.FinishedAt) < shutdownTime && i.FinishedAt.Sub(i.StartedAt) > shutdownTime)
		}
		if !records[name].Idle && !spec.IsJob() && spec.RestartPolicy().Mode != "no" && slices.ContainsFunc(replicas[name], cut) {
			names = append(names, name)
		}
	}
	return names
}
