package docker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/client"

	"tutti/internal/host/background"
	"tutti/internal/stack"
	"tutti/internal/target"
)

// hangUp signals nginx wherever it is among a container's processes. The engine's own `kill` reaches only the first,
// and some engines then take the container for one that was stopped by hand, which its restart policy leaves alone.
const hangUp = `sent=1
for p in /proc/[0-9]*; do
	title=; read -r title < $p/cmdline
	case $title in nginx:\ master*|angie:\ master*) kill -HUP ${p#/proc/} && sent=0;; esac
done 2>/dev/null
exit $sent`

// ReloadNginx has the nginx in a container look its names up again, and returns when only the new workers take
// requests. It reports false if there is none.
func (d *Driver) ReloadNginx(ctx context.Context, instance stack.Instance) (bool, error) {
	old, err := d.nginxWorkers(ctx, instance.ID)
	unlisted := err != nil // a rootless engine with no cgroups cannot list processes
	if len(old) == 0 && (!unlisted || !instance.RunsNginx()) {
		return false, nil
	}
	signal := func() error {
		if code, err := d.Exec(ctx, instance, target.Command{Args: []string{"sh", "-c", hangUp}}, target.Streams{}); err == nil && code == 0 {
			return nil
		} else if !instance.RunsNginx() {
			return cmp.Or(err, errors.New("it cannot be sent a signal"))
		}
		_, err := d.api().ContainerKill(ctx, instance.ID, client.ContainerKillOptions{Signal: "HUP"}) // its image has no shell
		return plain(err)
	}
	if err := signal(); err != nil || unlisted {
		return err == nil, err
	}
	err = awaitSuccessors(ctx, old, func() ([]string, error) { return d.nginxWorkers(ctx, instance.ID) })
	return err == nil, err
}

// awaitSuccessors gives up only on a listing that began after the deadline: a slow one may be out of date as it arrives.
func awaitSuccessors(ctx context.Context, old []string, list func() ([]string, error)) error {
	for began, last := time.Now(), false; !last; {
		if err := background.Sleep(ctx, 50*time.Millisecond); err != nil {
			return err
		}
		last = time.Since(began) >= reloadTimeout
		workers, err := list()
		if err != nil || len(workers) > 0 && !slices.ContainsFunc(workers, func(pid string) bool { return slices.Contains(old, pid) }) {
			return err
		}
	}
	return errors.New("it has kept its old configuration")
}

const reloadTimeout = 5 * time.Second

// nginxWorkers lists the ids of those that take requests. One that is finishing its last has a longer title.
func (d *Driver) nginxWorkers(ctx context.Context, id string) (pids []string, _ error) {
	top, err := d.api().ContainerTop(ctx, id, client.ContainerTopOptions{})
	column := slices.Index(top.Titles, "PID")
	for _, process := range top.Processes {
		if column < 0 || column >= len(process) {
			continue
		}
		title := strings.TrimSpace(process[len(process)-1])
		if strings.HasPrefix(title, "nginx: worker process") || strings.HasPrefix(title, "angie: worker process") {
			if !strings.Contains(title, "shutting down") {
				pids = append(pids, process[column])
			}
		}
	}
	return pids, plain(err)
}

// NginxMayName is false only if all that nginx refuses is some name that does not resolve, and its configuration is in
// the usual folder and has none of these. nginx itself prints no configuration that it refuses.
func (d *Driver) NginxMayName(ctx context.Context, instance stack.Instance, hosts []string) bool {
	if slices.Contains(strings.Fields(strings.Join(instance.Command, " ")), "-c") {
		return true
	}
	args := []string{"sh", "-c", `nginx -t 2>&1 | grep -q "host not found" || exit 0; grep -RqwF "$@" /etc/nginx`, "sh"}
	for _, host := range hosts {
		args = append(args, "-e", host)
	}
	code, err := d.Exec(ctx, instance, target.Command{Args: args}, target.Streams{})
	return err != nil || code != 1
}
