package cli

import (
	"fmt"
	"path/filepath"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
	"tutti/internal/target/kube/manifest"
	"tutti/internal/watch"
)

// fitToCluster changes the sync+restart rules whose files a restart would lose, since that replaces the pods. It
// returns what there is to say of each.
func fitToCluster(service *stack.Service, rules watch.Rules, noBuild bool) (notices []stack.Notice) {
	const cause = "on a cluster a restart loses synced files, so a change to %s "
	for _, rule := range rules {
		if rule.Action != types.WatchActionSyncRestart || rule.OnVolume() {
			continue
		}
		message := cause + "is synced and restarts nothing; give the service a `build` that takes it in, or sync it to a volume"
		if rule.Action = types.WatchActionSync; isBuilt(service) && !noBuild && rule.Within(service.Compose.Build.Context) {
			rule.Action, message = types.WatchActionRebuild, cause+"rebuilds the image instead"
		}
		notices = append(notices, stack.Notice{Service: service.Name, Field: "develop.watch", Message: fmt.Sprintf(message, filepath.Base(rule.Path))})
	}
	return notices
}

// copiedPaths lists what a cluster has copies of, so that an edit of it is one of the project.
func copiedPaths(s *stack.Stack) []string {
	if s.Away == nil {
		return nil
	}
	return manifest.Sources(s)
}

// mostRelapses bounds the syncs after a container's restarts, in case the files are what ends it.
const mostRelapses = 2

// trackRestart makes a container that the cluster has restarted start over, since it has lost what was synced.
func (m *mirror) trackRestart(replica *mirrored, instance stack.Instance, fresh bool) {
	if instance.Restarts != replica.Restarts {
		replica.lost = true
		replica.relapses++
	}
	if fresh {
		replica.relapses = 0
	}
	switch {
	case !replica.lost:
	case replica.relapses <= mostRelapses:
		replica.lost, replica.seeded, replica.commands = false, map[[2]string]bool{}, nil
		replica.owed.Add(m.journal)
	case instance.Restarts != replica.Restarts && len(m.journal) > 0:
		m.app.console.warn(instance.Name + " has restarted again and again, and has only its image's files until the next change")
	}
}
