package target

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// TableOf lays processes out as `ps -ef` does, which is what an engine answers for a container.
func TableOf(processes []proc.Detail, now time.Time) ProcessTable {
	table := ProcessTable{Titles: []string{"UID", "PID", "PPID", "C", "STIME", "TTY", "TIME", "CMD"}}
	for _, p := range processes {
		started, seconds := "15:04", int(p.CPU.Seconds())
		if p.Age > 24*time.Hour {
			started = "Jan02"
		}
		table.Rows = append(table.Rows, []string{
			p.User, strconv.Itoa(p.PID), strconv.Itoa(p.Parent), strconv.Itoa(int(100 * p.CPU / max(p.Age, time.Second))), now.Add(-p.Age).Format(started),
			p.Terminal, fmt.Sprintf("%02d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60), p.Command,
		})
	}
	return table
}

// listProcesses prints the uptime, and then two lines for each process but its own: the user with /proc/PID/stat, and
// the command line. Few images have a ps.
const listProcesses = `read -r up _ </proc/uptime && echo "$up" || exit
for p in /proc/[0-9]*; do
	[ "$p" != /proc/$$ ] && read -r stat <"$p/stat" || continue
	while read -r key _ uid _ && [ "$key" != Uid: ]; do :; done <"$p/status" || continue
	printf '%s %s\n' "$uid" "$stat"
	tr '\0\n' '  ' <"$p/cmdline"
	echo
done 2>/dev/null`

// ProcessesInside lists those of a container that this machine cannot see into, with the shell in its image.
func ProcessesInside(ctx context.Context, t Execer, instance stack.Instance) (ProcessTable, error) {
	var out, complaint strings.Builder
	code, err := t.Exec(ctx, instance, Command{Args: []string{"sh", "-c", listProcesses}}, Streams{Out: &out, Err: &complaint})
	if err != nil {
		return ProcessTable{}, err
	}
	lines := strings.Split(out.String(), "\n")
	uptime, err := time.ParseDuration(lines[0] + "s")
	if err != nil {
		return ProcessTable{}, fmt.Errorf("reading /proc with sh ended with code %d: %s", code, strings.TrimSpace(complaint.String()+" "+lines[0]))
	}
	var processes []proc.Detail
	for lines = lines[1:]; len(lines) >= 2; lines = lines[2:] {
		user, stat, _ := strings.Cut(lines[0], " ")
		if detail, ok := proc.ParseDetail(stat, lines[1], uptime); ok {
			detail.User = user
			processes = append(processes, detail)
		}
	}
	proc.SortDetails(processes)
	return TableOf(processes, time.Now()), nil
}
