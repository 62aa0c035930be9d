package background

import (
	"context"
	"log/slog"
	"os"
	"os/signal"

	"github.com/fsnotify/fsnotify"
)

// inPlace is for the holder of the lock. It returns a way to ask whether that is still the one in the folder.
func (p Process) inPlace() func() bool {
	held, err := os.Stat(p.file(".lock"))
	return func() bool {
		placed, placedErr := os.Stat(p.file(".lock"))
		return err == nil && placedErr == nil && os.SameFile(held, placed)
	}
}

// OnDeletion is for the holder of the lock, and calls deleted when that is. Where it cannot be watched, the next
// daemon's Reclaim has to do.
func (p Process) OnDeletion(ctx context.Context, deleted func()) {
	inPlace := p.inPlace()
	go func() {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return
		}
		defer watcher.Close()
		_ = watcher.Add(p.file(".lock")) // it may be gone already
		for inPlace() {
			select {
			case <-watcher.Events:
			case <-watcher.Errors:
			case <-ctx.Done():
				return
			}
		}
		deleted()
	}()
}

// ServeRecallable is Serve for a process that outlives the deletion of its folder. When it is recalled it takes its
// lock again, has restore write what else it keeps there, and serves on.
func (p Process) ServeRecallable(ctx context.Context, open func() (Service, error), restore func() error) error {
	recalls := make(chan os.Signal, 1)
	signal.Notify(recalls, RecallSignal)
	var service Service
	recalled, err := p.serveUntilRecalled(ctx, recalls, func() (_ Service, err error) {
		service, err = open()
		return service, err
	})
	if service.Close != nil {
		defer service.Close()
	}
	_ = os.Unsetenv(reportVariable) // its descriptor has been used
	for recalled {
		if err = os.MkdirAll(p.Dir, 0o700); err == nil {
			recalled, err = p.serveUntilRecalled(ctx, recalls, func() (Service, error) { return service, restore() })
		}
		if err != nil {
			slog.Warn("cannot take up its folder again", "error", err)
			select {
			case <-recalls:
				recalled = true
			case <-ctx.Done():
				return err
			}
		}
	}
	return err
}

// serveUntilRecalled leaves the service open.
func (p Process) serveUntilRecalled(parent context.Context, recalls <-chan os.Signal, open func() (Service, error)) (recalled bool, err error) {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	err = p.Serve(ctx, func() (Service, error) {
		go func(inPlace func() bool) {
			for ctx.Err() == nil {
				select {
				case <-ctx.Done():
				case <-recalls:
					if !inPlace() {
						cancel()
					}
				}
			}
		}(p.inPlace())
		service, err := open()
		service.Close = nil
		return service, err
	})
	return err == nil && ctx.Err() != nil && parent.Err() == nil, err
}
