package docker

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"tutti/internal/stack"
	"tutti/internal/target"
)

func TestAOneOffThatIsGivenUpAsItIsCreatedIsRemoved(t *testing.T) {
	ctx, giveUp := context.WithCancel(t.Context())
	var removed atomic.Bool
	d := driverOver(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.44")
		switch r.Method + " " + strings.TrimPrefix(r.URL.Path, "/v1.44") {
		case "POST /containers/create":
			giveUp()
			fmt.Fprint(w, `{"Id": "c"}`)
		case "DELETE /containers/c":
			removed.Store(true)
		default:
			fmt.Fprint(w, "{}")
		}
	})
	oneOff := target.OneOff{Project: stack.Project{Name: "p"}, Service: &stack.Service{Name: "task", Image: "busybox"}, Name: "p-task-run", Remove: true}
	if _, err := d.Run(ctx, oneOff, target.Streams{}); !errors.Is(err, context.Canceled) || !removed.Load() {
		t.Errorf("got %v; removed: %t", err, removed.Load())
	}
}
