package target

import (
	"context"

	"tutti/internal/stack"
)

// TrafficSource is a Target that records the HTTP exchanges through its endpoints.
type TrafficSource interface {
	// Traffic sends the exchanges that a query selects, in batches, with their credentials masked.
	// A follow returns nil when the service's endpoints are not served, and may be resumed once they are.
	Traffic(ctx context.Context, query stack.TrafficQuery, send func(stack.TrafficBatch) error) error
}
