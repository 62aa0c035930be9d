package daemon

import (
	"context"
	"testing"
	"testing/synctest"

	"tutti/internal/host/background"
)

func TestNoPruneOutlastsItsPruner(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var finished, changed background.Signal
		began, ended, release := 0, 0, make(chan struct{})
		p := startPruner(t.Context(), func(ctx context.Context) error {
			began++
			select {
			case <-release:
			case <-ctx.Done(): // as with an engine that never answers
			}
			ended++
			return ctx.Err()
		}, &finished, &changed)
		if synctest.Wait(); !p.Busy() {
			t.Error("an idle daemon would leave in the middle of a prune")
		}
		finished.Fire()
		go func() {
			<-p.leaving
			release <- struct{}{}
		}()
		if p.Close(); began != 2 || ended != 2 || p.Busy() {
			t.Errorf("of the first prune and that of the last operation, %d began and %d ended", began, ended)
		}
	})
}
