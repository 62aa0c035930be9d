// Command testsummary runs `go test` with its own arguments. It prints failures in full, says which tests were
// skipped and why, and ends with the totals.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

func main() {
	s := newSummary(os.Stdout)
	err := run(s, os.Args[1:])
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
