package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"tutti/internal/host/proc"
)

// footprint is what some processes have used, in seconds and bytes.
type footprint struct {
	cpu float64
	// memory is the proportional set size now, and anonymous its part that no file backs. peak is the sum of each
	// one's largest resident size.
	memory, anonymous, peak float64
}

// footprint sums up the trial's daemon, supervisor and gateway, which name its home in their arguments, and any others.
func (t *trial) footprint(others ...int) (f footprint) {
	for _, p := range must(proc.Table()) {
		args, dir := proc.Args(p.PID), "/proc/"+strconv.Itoa(p.PID)
		if slices.Contains(others, p.PID) || args[0] == "tutti" && strings.HasPrefix(args[len(args)-1], t.home()) {
			f.memory += 1024 * numberAfter("Pss:", dir+"/smaps_rollup")
			f.anonymous += 1024 * numberAfter("Pss_Anon:", dir+"/smaps_rollup")
			f.peak += 1024 * numberAfter("VmHWM:", dir+"/status")
			// The ticks of 10 ms in a process's `stat` are too coarse for an idle one, so this asks the scheduler.
			for _, thread := range must(filepath.Glob(dir + "/task/*/schedstat")) {
				f.cpu += numberAfter("", thread) / 1e9
			}
		}
	}
	expect(min(f.cpu, f.memory, f.anonymous, f.peak) > 0, "none of tutti's processes can be measured")
	return f
}

// numberAfter is 0 for a process that has ended.
func numberAfter(label, file string) (number float64) {
	content, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(content), label)
	_, _ = fmt.Sscan(rest, &number)
	return number
}

// cost runs a trial's first command. Its figures are those of costRows, and count the processes that it started.
func (t *trial) cost(project tool, args ...string) (figures []float64, printed string) {
	command, began := project.command(args...), time.Now()
	printed = output(command)
	took, others, own := time.Since(began), t.footprint(), command.ProcessState
	cpu, peak := own.UserTime()+own.SystemTime(), 1024*own.SysUsage().(*syscall.Rusage).Maxrss
	return []float64{took.Seconds(), others.cpu + cpu.Seconds(), others.peak + float64(peak)}, printed
}
