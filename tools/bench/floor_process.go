package main

import (
	"context"
	"strings"
	"time"

	"tutti/internal/stack"
)

// processFloor forks the processes of a chain one after another, with no shell between.
func processFloor(s *stack.Stack) contender {
	order, _ := stack.Order(s.Names(), func(name string) []string { return s.Services[name].Dependencies() })
	return func(ctx context.Context, t *trial) ([]float64, error) {
		began := time.Now()
		for _, name := range order {
			service := s.Services[name]
			script := service.Tutti.Process.Command[len(service.Tutti.Process.Command)-1]
			if err := t.spawn(s.Dir, strings.Fields(script)...); err != nil {
				return nil, err
			}
			if err := poll(ctx, time.Millisecond, func() error { return answers(ctx, readyURL(service)) }); err != nil {
				return nil, err
			}
		}
		return []float64{time.Since(began).Seconds()}, nil
	}
}

func readyURL(service *stack.Service) string {
	return "http://" + stack.Loopback(service.Tutti.Endpoints["http"].Port) + service.Tutti.Ready.HTTP
}
