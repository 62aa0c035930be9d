package parallel

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestALimitBoundsTheWorkOfAContext(t *testing.T) {
	for limit, want := range map[int]time.Duration{0: time.Second, 1: 6 * time.Second, 4: 2 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			ctx, began := WithLimit(t.Context(), limit), time.Now()
			err := Range(6, func(int) error {
				return InTurn(ctx, func(ctx context.Context) error {
					return InTurn(ctx, func(context.Context) error { time.Sleep(time.Second); return nil })
				})
			})
			if took := time.Since(began); err != nil || took != want {
				t.Errorf("with a limit of %d it took %s (%v)", limit, took, err)
			}
		})
	}
}
