// Command testsummary runs `go test` with its own arguments, once for each list of them between the words --then.
// It prints failures in full, says which tests were skipped and why, and ends with the totals.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
)

const then = "--then"

func main() {
	s := newSummary(os.Stdout)
	var err error
	for args := slices.Concat(os.Args[1:], []string{then}); len(args) > 0; {
		end := slices.Index(args, then)
		err, args = errors.Join(err, run(s, args[:end])), args[end+1:]
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "go test:", err)
	}
	if !s.finish(err != nil) {
		os.Exit(1)
	}
}

func run(s *summary, args []string) error {
	command := exec.Command("go", append([]string{"test", "-json"}, args...)...)
	command.Stderr = os.Stderr
	events, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	if err := command.Start(); err != nil {
		return err
	}
	return errors.Join(s.read(events), command.Wait())
}
