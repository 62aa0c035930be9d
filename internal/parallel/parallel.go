// Package parallel runs independent pieces of work side by side.
package parallel

import (
	"cmp"
	"sync"
)

// Range runs do for each number below n at once, and returns the first error in their order.
func Range(n int, do func(i int) error) error {
	errs := make([]error, n)
	var group sync.WaitGroup
	for i := range n {
		group.Go(func() { errs[i] = do(i) })
	}
	group.Wait()
	return cmp.Or(errs...)
}

// Each is Range over items.
func Each[T any](items []T, do func(T) error) error {
	return Range(len(items), func(i int) error { return do(items[i]) })
}
