package process

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"

	"tutti/internal/host/proc"
	"tutti/internal/target"
)

// tetherScript reads the id of a process group, and ends that group when its input ends. The system closes that
// input even if tutti is killed.
const tetherScript = `read group || exit; read _; kill -s TERM -- "-$group" && sleep 2 && kill -s KILL -- "-$group"`

// runTethered runs a program that is ended, with its children, when ctx or this process ends.
func (d *Driver) runTethered(ctx context.Context, args []string, dir string, env proc.Env, streams target.Streams) (int, error) {
	watcher := exec.Command("/bin/sh", "-c", tetherScript)
	watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of the terminal's signals
	tether, err := watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		return 0, fmt.Errorf("cannot watch over %s: %w", args[0], err)
	}
	go func() { _ = watcher.Wait() }() // it fails if nothing was left to end
	defer tether.Close()
	code, err := d.run(context.WithoutCancel(ctx), args, dir, env, streams, false, func(pid int) {
		fmt.Fprintln(tether, pid)
		context.AfterFunc(ctx, func() { tether.Close() })
	})
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	return code, err
}
