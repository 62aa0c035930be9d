package parallel

import "context"

type limitKey struct{}

// WithLimit lets at most n callers of InTurn, among all that have the context, work at once. 0 sets no limit.
func WithLimit(ctx context.Context, n int) context.Context {
	if n <= 0 {
		return ctx
	}
	return context.WithValue(ctx, limitKey{}, make(chan struct{}, n))
}

// InTurn runs work once the context's limit has room. What that work does in turn counts as part of it.
func InTurn(ctx context.Context, work func(context.Context) error) error {
	turns, limited := ctx.Value(limitKey{}).(chan struct{})
	if !limited {
		return work(ctx)
	}
	select {
	case turns <- struct{}{}:
		defer func() { <-turns }()
		return work(context.WithValue(ctx, limitKey{}, nil))
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
