package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// A logger writes each line by itself; a program that buffers its output writes blocks.
var (
	warmUp = burst{Lines: 2_000_000, PerWrite: 500}
	floods = []burst{{Lines: 1_000_000, PerWrite: 1}, {Lines: 5_000_000, PerWrite: 500}}
)

// floodCase has a service log as fast as it can while nobody reads the output of its `logs -f`.
func floodCase(_ context.Context, b bench) (benchCase, error) {
	return benchCase{
		rows: []row{
			{"logging with a stalled `logs -f`: a line a write", byteRate, shareOfPeer(0.5, "half")},
			{"in blocks of 50 kB", byteRate, shareOfPeer(0.5, "half")},
			{"growth of memory over 600 MB", mebibytes, atMost(5*mebibyte, "flat: at most 5 MiB")},
			{"disk after 800 MB", mebibytes, atMost(101*mebibyte, "capped: at most 101 MiB")},
			{"gaps with no mark", count, atMost(0, "none")},
		},
		peerName: "a file", mostRounds: 3, peer: floodFile, tutti: b.floodLog,
	}, needProcFiles()
}

func floodFile(ctx context.Context, t *trial) ([]float64, error) {
	file, err := os.Create(filepath.Join(t.dir, "log"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	service, err := startShouter(ctx, t, func(args []string) error {
		command := tool{args: args}.command(ctx)
		command.Stdout = file
		t.onEnd(func(context.Context) error {
			_ = command.Wait() // it ends with its socket, and has answered by then
			return nil
		})
		return command.Start()
	})
	if err != nil {
		return nil, err
	}
	defer service.Close()
	if _, err := service.rates(warmUp); err != nil {
		return nil, err
	}
	return service.rates(floods...)
}

func (b bench) floodLog(ctx context.Context, t *trial) ([]float64, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var project tool
	service, err := startShouter(ctx, t, func(args []string) error {
		command, _ := json.Marshal(args) // strings always encode
		file, err := t.writeStack(fmt.Sprintf("services: {loud: {command: %s, x-tutti: {process: true}}}", command))
		if err == nil {
			project = t.tutti(b.tutti, file)
			_, err = project.output(ctx, "up", "-d")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	follower := project.command(ctx, "logs", "-f", "--no-log-prefix")
	pipe, err := follower.StdoutPipe()
	if err := cmp.Or(err, follower.Start()); err != nil {
		return nil, err
	}
	t.onEnd(func(context.Context) error {
		_ = follower.Wait() // its output has been judged
		return nil
	})
	// Line 0 shows that it is attached. Nothing more is read until the service has ended.
	followed := bufio.NewReader(pipe)
	if _, err := service.rates(burst{1, 1}); err != nil {
		return nil, err
	}
	if _, err := followed.ReadString('\n'); err != nil {
		return nil, fmt.Errorf("logs -f has shown nothing: %w", err)
	}

	_, err = service.rates(warmUp)
	before, beforeErr := t.footprint(follower.Process.Pid)
	rates, floodErr := service.rates(floods...)
	after, afterErr := t.footprint(follower.Process.Pid)
	disk, diskErr := sizeOfLogs(t.home())
	if err := cmp.Or(err, beforeErr, floodErr, afterErr, diskErr, service.Close()); err != nil {
		return nil, err
	}
	unmarked, err := unmarkedGaps(followed, service.written-1)
	return append(rates, after.memory-before.memory, disk, float64(unmarked)), err
}

func sizeOfLogs(home string) (size float64, err error) {
	err = filepath.Walk(filepath.Join(home, "stacks"), func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			size += float64(file.Size())
		} else if os.IsNotExist(err) { // a segment that has just been rotated away
			return nil
		}
		return err
	})
	return size, err
}
