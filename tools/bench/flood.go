package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A logger writes each line by itself; a program that buffers its output writes blocks.
var (
	warmUp     = burst{Lines: 2_000_000, PerWrite: 500}
	lineByLine = burst{Lines: 1_000_000, PerWrite: 1}
	inBlocks   = burst{Lines: 5_000_000, PerWrite: 500}
)

// floodCase has a service log as fast as it can while nobody reads the output of its `logs -f`.
func floodCase(*trial) benchCase {
	needProcFiles()
	return benchCase{
		rows: []row{
			{"logging with a stalled `logs -f`: a line a write", byteRate, shareOfPeer.atLeast(0.5, "half")},
			{"in blocks of 50 kB", byteRate, shareOfPeer.atLeast(0.5, "half")},
			{"growth of memory over 600 MB", mebibytes, itself.atMost(5*mebibyte, "flat: at most 5 MiB")},
			{"disk after 800 MB", mebibytes, itself.atMost(101*mebibyte, "capped: at most 101 MiB")},
			{"gaps with no mark", count, itself.atMost(0, "none")},
		},
		peerName: "a file", mostRounds: 3, peer: floodFile, tutti: floodLog,
	}
}

func floodFile(t *trial) []float64 {
	file := must(os.Create(filepath.Join(t.dir, "log")))
	defer file.Close()
	service := startShouter(t, func(args []string) {
		command := t.tool(args...).command()
		command.Stdout = file
		t.spawn(t.dir, command)
	})
	service.rate(warmUp)
	return []float64{service.rate(lineByLine), service.rate(inBlocks)}
}

func floodLog(t *trial) []float64 {
	var project tool
	service := startShouter(t, func(args []string) {
		project = t.tutti(t.write("compose.yaml", fmt.Sprintf("services: {loud: {command: %s, x-tutti: {process: true}}}", must(json.Marshal(args)))))
		project.run("up", "-d")
	})
	follower := project.command("logs", "-f", "--no-log-prefix")
	followed := bufio.NewScanner(must(follower.StdoutPipe()))
	t.spawn(t.dir, follower)
	// Line 0 shows that it is attached. Nothing more is read until the service has ended.
	service.rate(burst{1, 1})
	expect(followed.Scan(), "logs -f has shown nothing")

	service.rate(warmUp)
	before := t.footprint(follower.Process.Pid)
	rates := []float64{service.rate(lineByLine), service.rate(inBlocks)}
	after, disk := t.footprint(follower.Process.Pid), sizeOf(filepath.Join(t.home(), "stacks"))
	check(service.Close())
	return append(rates, after.memory-before.memory, disk, float64(unmarkedGaps(followed, service.written-1)))
}

func sizeOf(dir string) (size float64) {
	check(filepath.Walk(dir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			size += float64(file.Size())
		} else if os.IsNotExist(err) { // a segment that has just been rotated away
			return nil
		}
		return err
	}))
	return size
}

// unmarkedGaps reads a log that should hold the lines from 1 to last, and counts the jumps that no note announces.
func unmarkedGaps(lines *bufio.Scanner, last int) (unmarked int) {
	previous, gaps, marked := 0, 0, false
	for lines.Scan() {
		line := lines.Text()
		if number, whole := numberOf(line); whole {
			if number != previous+1 {
				if gaps++; !marked {
					unmarked++
				}
			}
			previous, marked = number, false
		} else if strings.HasPrefix(line, "[tutti] ") && strings.Contains(line, "missing") {
			marked = true
		}
	}
	expect(previous == last, "the log stops short of its last line")
	expect(gaps > 0, "the log has no gap, so something has kept all of it")
	return unmarked
}
