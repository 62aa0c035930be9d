package ship

import (
	"context"
	"sync"

	"github.com/opencontainers/go-digest"
)

// travelling says which image each layer has gone with. So of several images that lack one base, one takes it along,
// and the others then find it on the server.
type travelling struct {
	mu     sync.Mutex
	claims map[digest.Digest]*claim
}

// claim is one image's.
type claim struct {
	all      *travelling
	released chan struct{}
	// awaited holds the claims whose layers the server has been asked about since they ended.
	awaited map[*claim]bool
}

func (t *travelling) newClaim() *claim {
	return &claim{all: t, released: make(chan struct{}), awaited: map[*claim]bool{}}
}

// take claims some layers. If another image has one of them, it waits for that and returns false: ask the server again.
func (c *claim) take(ctx context.Context, diffIDs []digest.Digest) bool {
	other := c.tryTake(diffIDs)
	if other == nil {
		return true
	}
	select {
	case <-other.released:
	case <-ctx.Done():
	}
	c.awaited[other] = true
	return false
}

func (c *claim) tryTake(diffIDs []digest.Digest) (other *claim) {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	for _, id := range diffIDs {
		if other := c.all.claims[id]; other != nil && !c.awaited[other] {
			return other
		}
	}
	if c.all.claims == nil {
		c.all.claims = map[digest.Digest]*claim{}
	}
	for _, id := range diffIDs {
		c.all.claims[id] = c
	}
	return nil
}

func (c *claim) release() { close(c.released) }
