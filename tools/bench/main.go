// Command bench measures tutti beside its peers and the floors, in one run. bench/README.md gives the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// bench is what all runs share.
type bench struct {
	// tutti is the binary, and stacks the folder of the Compose files.
	tutti, stacks string
	rounds        int
}

func main() {
	if len(os.Args) == 3 && os.Args[1] == shoutMode {
		if err := shout(os.Args[2], os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, "bench:", err)
			os.Exit(1)
		}
		return
	}
	var b bench
	flag.StringVar(&b.tutti, "tutti", "bin/tutti", "the binary to measure")
	flag.StringVar(&b.stacks, "stacks", "bench", "the folder that holds the stacks")
	flag.IntVar(&b.rounds, "rounds", 5, "how often each contender runs")
	names := flag.String("cases", "shop,wide,procs-chain,processes,planning,idle,flood,gateway,shared,cluster,gitops,start", "the cases to run")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, strings.Split(*names, ","))
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b bench) run(ctx context.Context, names []string) (err error) {
	if b.rounds < 1 {
		return errors.New("-rounds must be 1 or more")
	}
	for _, name := range names {
		if cases[name] == nil {
			return fmt.Errorf("there is no case %q; -h lists them", name)
		}
	}
	if b.tutti, err = filepath.Abs(b.tutti); err != nil {
		return err
	}
	if _, err := exec.LookPath(b.tutti); err != nil {
		return fmt.Errorf("%w; `make build` makes it", err)
	}
	var table, notes []string
	var failures []error
	for _, name := range names {
		c, err := cases[name](ctx, b)
		if err == nil {
			var lines []string
			lines, err = b.measure(ctx, name, c)
			table = append(table, lines...)
			if c.end != nil {
				cleaning, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
				err = errors.Join(err, c.end(cleaning))
				cancel()
			}
		}
		if lack, ok := errors.AsType[lackError](err); ok {
			notes = append(notes, fmt.Sprintf("Skipped %s: %v.", name, lack))
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
		if ctx.Err() != nil {
			break
		}
	}
	fmt.Printf("\nMedians of up to %d rounds on %s/%s with %d cores.\n\n", b.rounds, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	fmt.Println(strings.Join(slices.Concat([]string{tableHead}, table, []string{""}, notes), "\n"))
	return errors.Join(failures...)
}

// measure runs a case's contenders in turn, and returns its lines of the table.
func (b bench) measure(ctx context.Context, name string, c benchCase) ([]string, error) {
	contenders := [roles]contender{ours: c.tutti, peer: c.peer, floor: c.floor}
	labels := [roles]string{ours: "tutti", peer: c.peerName, floor: "floor"}
	results := make([]samples, len(c.rows))
	for round := range min(b.rounds, cmp.Or(c.mostRounds, b.rounds)) {
		for turn := range roles {
			role := (round + turn) % roles
			if contenders[role] == nil {
				continue
			}
			figures, err := attempt(ctx, contenders[role])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", labels[role], err)
			}
			var shown []string
			for i, figure := range figures {
				results[i][role], shown = append(results[i][role], figure), append(shown, c.rows[i].unit(figure))
			}
			fmt.Fprintf(os.Stderr, "%s, round %d, %s: %s\n", name, round+1, labels[role], strings.Join(shown, ", "))
		}
	}
	var lines []string
	for i, r := range c.rows {
		lines = append(lines, r.line(name, c.peerName, results[i]))
	}
	return lines, nil
}
