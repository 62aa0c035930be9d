package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tutti/internal/core"
	"tutti/internal/stack"
)

func (a *app) logsCommand() *cobra.Command {
	var (
		query              core.LogQuery
		format             logFormat
		tail, since, until string
	)
	command := &cobra.Command{
		Use:               "logs [SERVICE...]",
		Short:             "Show the output of services",
		Long:              "Show the output of services, merged by time. The bytes are passed on as they were written.",
		Example:           "  tutti logs -f\n  tutti logs --tail 50 api\n  tutti logs --since 10m --index 2 worker",
		ValidArgsFunction: a.completeServices,
		RunE: a.run(func(ctx context.Context, services []string) error {
			query.Services, query.UntilQuiet = services, true
			if n, err := strconv.Atoi(tail); err == nil && n >= 0 {
				query.Tail = &n
			} else if err != nil && tail != "all" {
				return stack.Invalidf("--tail cannot be %q; give a number of lines, or all", tail)
			}
			if err := cmp.Or(parseMoment("since", since, &query.Since), parseMoment("until", until, &query.Until)); err != nil {
				return err
			}
			return a.onStack(ctx, func(at *place) error {
				status, err := at.Status(ctx, at.ref, query.Selection, false)
				if err != nil {
					return err
				}
				printer := a.newLogPrinter(format)
				defer printer.close()
				printer.project = status.Stack
				for _, service := range status.Services {
					for _, instance := range service.Instances {
						printer.label(instance.Name)
					}
				}
				if err := at.Logs(ctx, at.ref, query, printer.print); err != nil || query.Follow {
					return err
				}
				if i := slices.IndexFunc(status.Services, func(s core.ServiceStatus) bool { return s.State == stack.Unknown }); i >= 0 {
					return errors.New(status.Services[i].Reason)
				}
				return nil
			})
		}),
	}
	flags := command.Flags()
	flags.BoolVarP(&query.Follow, "follow", "f", false, "go on with new lines, through restarts and updates, until nothing runs")
	flags.StringVarP(&tail, "tail", "n", "all", "show only each instance's last lines")
	flags.StringVar(&since, "since", "", "show lines from a time, such as 2026-01-02T15:04:05Z or 42m")
	flags.StringVar(&until, "until", "", "show lines up to a time")
	indexFlag(flags, &query.Index)
	format.register(flags, &a.globals, "t")
	a.jsonFlag(command)
	return command
}

// index is a flag that takes a replica's number.
type index struct{ value *int }

func (i index) Type() string   { return "int" }
func (i index) String() string { return strings.TrimPrefix(strconv.Itoa(stack.Value(i.value)), "0") }

func (i index) Set(s string) (err error) {
	if *i.value, err = strconv.Atoi(s); err != nil || *i.value < 1 {
		return stack.Invalidf("replicas are numbered from 1")
	}
	return nil
}

func indexFlag(flags *pflag.FlagSet, value *int) {
	flags.Var(index{value}, "index", "pick one replica, by its number")
}

// parseMoment reads the forms that Docker does: an age, a date with or without a time, or Unix seconds.
func parseMoment(flag, value string, moment *time.Time) error {
	if value == "" {
		return nil
	}
	if seconds, err := strconv.ParseFloat(value, 64); err == nil {
		*moment = time.UnixMicro(int64(seconds * 1e6))
		return nil
	}
	if age, err := time.ParseDuration(value); err == nil {
		*moment = time.Now().Add(-age)
		return nil
	}
	for _, layout := range []string{time.RFC3339Nano, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, time.DateOnly} {
		if t, err := time.ParseInLocation(layout, value, time.Local); err == nil {
			*moment = t
			return nil
		}
	}
	return stack.Invalidf("--%s cannot be %q; give a time such as 2026-01-02T15:04:05Z, or an age such as 42m", flag, value)
}
