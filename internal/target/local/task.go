package local

import (
	"context"
	"fmt"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/local/driver"
)

// RunTask implements target.TaskRunner.
func (t *Target) RunTask(ctx context.Context, task target.OneOff, streams target.Streams, warn target.Progress) (int, error) {
	runner := t.driver(task.Service.Kind())
	if err := t.removeTask(ctx, runner, task.Name); err != nil {
		return 0, fmt.Errorf("%s is left from an earlier run and cannot be removed: %w", task.Name, err)
	}
	task.Kept = true
	code, err := runner.Run(ctx, task, streams)

	afterwards, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := t.removeTask(afterwards, runner, task.Name); err != nil {
		warn(fmt.Sprintf("%s could not be removed, and goes with the next run or with `tutti down`: %v", task.Name, err))
	}
	return code, err
}

func (t *Target) removeTask(ctx context.Context, runner driver.Driver, name string) error {
	if err := runner.Refresh(ctx); err != nil {
		return err
	}
	for _, instance := range t.view.All() {
		if instance.OneOff && instance.Name == name {
			if err := t.driver(instance.Kind).Remove(ctx, instance.ID, true); err != nil {
				return err
			}
		}
	}
	return nil
}

// Exec implements target.Target.
func (t *Target) Exec(ctx context.Context, instance stack.Instance, command target.Command, streams target.Streams) (int, error) {
	return t.driver(instance.Kind).Exec(ctx, instance, command, streams)
}
