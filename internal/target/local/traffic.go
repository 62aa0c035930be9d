package local

import (
	"context"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/stack"
)

// Traffic implements target.TrafficSource.
func (t *Target) Traffic(ctx context.Context, query stack.TrafficQuery, send func(stack.TrafficBatch) error) error {
	const firstPause, longestPause = 10 * time.Millisecond, time.Second
	answered := false
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		began := time.Now()
		err := t.routes.gateway.Traffic(ctx, query, func(batch stack.TrafficBatch) error {
			query.Resume(batch)
			answered = true
			return send(batch)
		})
		if err != nil && !background.Gone(err) {
			return err
		}
		// With no gateway there is no history, and all that the next one records is new.
		if !answered && query.After == "" {
			batch := stack.TrafficBatch{Cursor: stack.BeforeAllTraffic}
			query.Resume(batch)
			if err := send(batch); err != nil {
				return err
			}
		}
		if !query.Follow || !t.routes.placement(query.Service).Open {
			return nil
		}
		if time.Since(began) > longestPause {
			pause = firstPause
		}
		// The router is about to start the next gateway.
		if err := background.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
