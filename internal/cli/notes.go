package cli

import (
	"context"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/text"
)

// terse reports whether --progress leaves no room for remarks.
func (a *app) terse() bool { return a.globals.progress == "quiet" || a.globals.progress == "json" }

// notef says what a command that stays is doing, among the logs of services.
func (a *app) notef(format string, args ...any) {
	if !a.terse() {
		a.console.sayf(a.console.err.paint(cyan, "↻ ")+format, args...)
	}
}

// noteOnce is for what a command that stays would otherwise say at each of its operations.
func (a *app) noteOnce(message string) {
	if _, said := a.noted.LoadOrStore(message, true); !said && !a.terse() {
		a.console.sayf("%s %s", a.console.err.paint(cyan, "→"), text.Escape(message))
	}
}

func (a *app) warnOf(err error) {
	if err != nil {
		a.console.warn(text.Escape(err.Error()))
	}
}

// keepTrying opens a stream again whenever it ends, as it does while Docker restarts.
func (a *app) keepTrying(ctx context.Context, what string, follow func() error) {
	for reported := ""; ctx.Err() == nil && a.lostServer() == nil; _ = background.Sleep(ctx, time.Second) {
		if err := follow(); err != nil && ctx.Err() == nil && err.Error() != reported {
			reported = err.Error()
			a.console.warn(what + " cannot be followed for now: " + text.Escape(reported))
		}
	}
}
