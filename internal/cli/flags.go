package cli

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tutti/internal/core"
	"tutti/internal/stack"
)

// The flags, and the checks of flags, that several commands share.

func oneOf(flag, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return stack.Invalidf("--%s cannot be %q; the choices are %s", flag, value, strings.Join(choices, ", "))
}

// conflict refuses two flags that were both given.
func conflict(a string, aSet bool, b string, bSet bool) error {
	if aSet && bSet {
		return stack.Invalidf("%s and %s cannot be used together", a, b)
	}
	return nil
}

// parsed is a flag whose value is checked as the command line is read. pflag names the flag and the value in an error.
type parsed struct {
	kind string
	set  func(string) error
}

func (p parsed) Type() string           { return p.kind }
func (p parsed) String() string         { return "" }
func (p parsed) Set(value string) error { return p.set(value) }

// choice takes one of some words.
func choice(chosen *string, choices ...string) parsed {
	return parsed{"string", func(value string) error {
		if value != "" && !slices.Contains(choices, value) {
			return errors.New("the choices are " + strings.Join(choices, ", "))
		}
		*chosen = value
		return nil
	}}
}

func indexFlag(flags *pflag.FlagSet, index *int) {
	flags.Var(parsed{"int", func(value string) (err error) {
		if *index, err = strconv.Atoi(value); err != nil || *index < 1 {
			return errors.New("replicas are numbered from 1")
		}
		return nil
	}}, "index", "pick one replica, by its number")
}

// moment takes the forms that Docker does: an age, a date with or without a time, or Unix seconds.
func moment(at *time.Time) parsed {
	return parsed{"string", func(value string) error {
		if value == "" {
			return nil
		}
		if seconds, err := strconv.ParseFloat(value, 64); err == nil {
			*at = time.UnixMicro(int64(seconds * 1e6))
			return nil
		}
		if age, err := time.ParseDuration(value); err == nil {
			*at = time.Now().Add(-age)
			return nil
		}
		for _, layout := range []string{time.RFC3339Nano, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, time.DateOnly} {
			if t, err := time.ParseInLocation(layout, value, time.Local); err == nil {
				*at = t
				return nil
			}
		}
		return errors.New("give a time such as 2026-01-02T15:04:05Z, or an age such as 42m")
	}}
}

func addReplicas(replicas map[string]int, entry string) error {
	name, count, _ := strings.Cut(entry, "=")
	n, err := strconv.Atoi(count)
	if err != nil || n < 0 || name == "" {
		return stack.Invalidf("%q is not SERVICE=N with a number from 0 up, such as web=3", entry)
	}
	replicas[name] = n
	return nil
}

// tailFlag sets a count, or nil for all.
func tailFlag(flags *pflag.FlagSet, count **int, usage string) {
	flags.VarP(parsed{"string", func(value string) error {
		if n, err := strconv.Atoi(value); err == nil && n >= 0 {
			*count = &n
		} else if *count = nil; err != nil && value != "all" {
			return errors.New("give a number, or all")
		}
		return nil
	}}, "tail", "n", usage+" (default: all)")
}

// seconds takes a number of seconds, as Compose's flags do, or a duration such as 2m.
func seconds(set func(time.Duration)) parsed {
	return parsed{"seconds", func(value string) error {
		d, err := time.ParseDuration(value)
		if err != nil {
			d, err = time.ParseDuration(value + "s")
		}
		if err != nil || d < 0 {
			return errors.New("give a number of seconds, or a duration such as 2m")
		}
		set(d)
		return nil
	}}
}

func graceFlag(flags *pflag.FlagSet, request *core.Request) {
	flags.VarP(seconds(func(d time.Duration) { request.Grace = &d }), "timeout", "t", "how long an instance may take to stop (default: its stop_grace_period)")
}

// waitFlags say whether, and for how long, a command waits for its services to be ready.
func waitFlags(flags *pflag.FlagSet, request *core.Request, noWait *bool) {
	flags.BoolVar(&request.Wait, "wait", false, "return when all is ready, and has stayed so for one interval of its check (5 s at most)")
	flags.BoolVar(noWait, "no-wait", false, "return at once, and leave the work to the daemon")
	flags.Var(seconds(func(d time.Duration) { request.WaitTimeout = d }), "wait-timeout", "how long to wait for readiness (default: 120 s for each service)")
}

func quietImagesFlags(flags *pflag.FlagSet, quiet *bool) {
	flags.BoolVar(quiet, "quiet-pull", false, "do not show the progress of images")
	flags.BoolVar(quiet, "quiet-build", false, "the same as --quiet-pull")
}
