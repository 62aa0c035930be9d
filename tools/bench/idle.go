package main

import (
	"cmp"
	"context"
	"time"

	"tutti/internal/host/background"
)

// idleCase leaves procs-chain alone for two periods of its checks.
func idleCase(ctx context.Context, b bench) (benchCase, error) {
	const settling, window = 2 * time.Second, 10 * time.Second
	s, err := b.load(ctx, "procs-chain")
	return benchCase{
		rows: []row{
			{"all of tutti's processes with `procs-chain` up: memory", mebibytes, atMost(50*mebibyte, "50 MiB")},
			{"their share of a core", percentage, under(0.002, "under 0.2%")},
		},
		mostRounds: 3,
		tutti: func(ctx context.Context, t *trial) ([]float64, error) {
			if _, err := t.tutti(b.tutti, s.Files[0]).output(ctx, "up", "-d"); err != nil {
				return nil, err
			}
			var readings [2]footprint
			for i, pause := range []time.Duration{settling, window} {
				err := background.Sleep(ctx, pause)
				if err == nil {
					readings[i], err = t.footprint()
				}
				if err != nil {
					return nil, err
				}
			}
			return []float64{max(readings[0].memory, readings[1].memory), (readings[1].cpu - readings[0].cpu) / window.Seconds()}, nil
		},
	}, cmp.Or(err, needPrograms("busybox"), needProcFiles())
}
