package watch

import (
	"fmt"
	"path/filepath"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// FitToCluster changes the sync+restart rules whose files a restart would lose, since that replaces the pods. It
// returns what there is to say of each.
func (rules Rules) FitToCluster(service *stack.Service, noBuild bool) (notices []stack.Notice) {
	const cause = "on a cluster a restart loses synced files, so a change to %s "
	for _, rule := range rules {
		if rule.Action != types.WatchActionSyncRestart || rule.OnVolume() {
			continue
		}
		message := cause + "is synced and restarts nothing; give the service a `build` that takes it in, or sync it to a volume"
		if rule.Action = types.WatchActionSync; service.IsBuilt() && !noBuild && rule.Within(service.Compose.Build.Context) {
			rule.Action, message = types.WatchActionRebuild, cause+"rebuilds the image instead"
		}
		notices = append(notices, stack.Notice{Service: service.Name, Field: "develop.watch", Message: fmt.Sprintf(message, filepath.Base(rule.Path))})
	}
	return notices
}
