package api

import (
	"context"
	"net/http"

	"tutti/internal/engine"
)

func wakeRoute() route {
	return answer(about{pattern: "POST /daemon/wake", side: onSocket},
		func(c *call, _, _ none) ([]engine.Woken, error) { return c.engine.Wake(c.lifetime), c.lifetime.Err() })
}

// Wake has the daemon watch every stack that is up, and says how that went for each.
func (c *Client) Wake(ctx context.Context) ([]engine.Woken, error) {
	return ask[[]engine.Woken](ctx, c, http.MethodPost, "/daemon/wake", nil)
}
