package background

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// hangTimeout is how long a call waits before the process is asked for a sign of life, and how long that may take.
const hangTimeout = 10 * time.Second

// pulse is the latest look at whether the process answers at all. Calls that wait side by side share it.
type pulse struct {
	mu    sync.Mutex
	taken time.Time
	hung  bool
}

// guard gives up a call once the process answers nothing, as when it has been suspended. One that is only slow goes on.
func (c *Client) guard(ctx context.Context, giveUp context.CancelCauseFunc) (answered func()) {
	waiting, stop := context.WithCancel(ctx)
	timer := time.AfterFunc(hangTimeout, func() {
		for !c.hangs() {
			if Sleep(waiting, hangTimeout) != nil {
				return
			}
		}
		if waiting.Err() == nil {
			giveUp(fmt.Errorf("the %s has not answered for %s; %s", c.Name, 3*hangTimeout, c.KillHint()))
		}
	})
	return func() {
		timer.Stop()
		stop()
	}
}

func (c *Client) hangs() bool {
	c.pulse.mu.Lock()
	defer c.pulse.mu.Unlock()
	if time.Since(c.pulse.taken) >= hangTimeout {
		silent := c.isSilent()
		// The first time may have run out while this process was the suspended one.
		c.pulse.hung = silent && c.isSilent()
		c.pulse.taken = time.Now()
	}
	return c.pulse.hung
}

func (c *Client) isSilent() bool {
	ctx, cancel := context.WithTimeout(context.Background(), hangTimeout)
	defer cancel()
	response, err := c.send(ctx, http.MethodGet, versionPath, nil)
	if err == nil {
		response.Body.Close()
	}
	return errors.Is(err, context.DeadlineExceeded)
}

// KillHint finds the process by its lock, since one that hangs cannot be asked for its id.
func (p Process) KillHint() string {
	return fmt.Sprintf("kill the process that `lsof %q` names", p.file(".lock"))
}
