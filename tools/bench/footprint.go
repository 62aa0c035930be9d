package main

import (
	"context"
	"errors"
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
	// memory is the proportional set size now, and peak the sum of each one's largest resident size.
	memory, peak float64
}

func needProcFiles() error {
	if _, err := os.Stat("/proc/self/schedstat"); err != nil {
		return lackError("Linux's /proc")
	}
	return nil
}

// footprint sums up the trial's daemon, supervisor and gateway, which name its home in their arguments, and any others.
func (t *trial) footprint(others ...int) (f footprint, _ error) {
	table, err := proc.Table()
	if err != nil {
		return f, err
	}
	for _, p := range table {
		args := proc.Args(p.PID)
		if slices.Contains(others, p.PID) || args[0] == "tutti" && strings.HasPrefix(args[len(args)-1], t.home()) {
			_, memory := proc.Usage(p.PID)
			f.cpu, f.memory, f.peak = f.cpu+runTime(p.PID), f.memory+float64(memory), f.peak+peakMemory(p.PID)
		}
	}
	if f.cpu == 0 || f.memory == 0 || f.peak == 0 {
		return f, errors.New("none of tutti's processes can be measured")
	}
	return f, nil
}

// runTime asks the scheduler, since the ticks of 10 ms in a process's `stat` are too coarse for an idle one.
func runTime(pid int) (seconds float64) {
	threads, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/schedstat")
	for _, thread := range threads {
		seconds += numberAfter("", thread) / 1e9
	}
	return seconds
}

func peakMemory(pid int) float64 {
	return 1024 * numberAfter("VmHWM:", "/proc/"+strconv.Itoa(pid)+"/status")
}

// numberAfter is 0 for a process that has ended.
func numberAfter(label, file string) float64 {
	content, _ := os.ReadFile(file)
	_, rest, _ := strings.Cut(string(content), label)
	for word := range strings.FieldsSeq(rest) {
		number, _ := strconv.ParseFloat(word, 64)
		return number
	}
	return 0
}

// cost is what a trial's first command took, with the processes that it started.
type cost struct {
	seconds float64
	footprint
	output string
}

func (t *trial) cost(ctx context.Context, project tool, args ...string) (c cost, err error) {
	command, began := project.command(ctx, args...), time.Now()
	if c.output, _, err = capture(command); err != nil {
		return c, err
	}
	c.seconds = time.Since(began).Seconds()
	c.footprint, err = t.footprint()
	own := command.ProcessState
	c.cpu += (own.UserTime() + own.SystemTime()).Seconds()
	c.peak += 1024 * float64(own.SysUsage().(*syscall.Rusage).Maxrss)
	return c, err
}
