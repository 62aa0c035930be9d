package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"tutti/internal/engine"
	"tutti/internal/stack"
)

func (a *app) logsCommand() *cobra.Command {
	var (
		query              engine.LogQuery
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
				if i := slices.IndexFunc(status.Services, func(s engine.ServiceStatus) bool { return s.State == stack.Unknown }); i >= 0 {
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

// logFormat says what goes before each line.
type logFormat struct{ noPrefix, timestamps bool }

func (f *logFormat) register(flags *pflag.FlagSet, g *globals, timestampsShorthand string) {
	flags.BoolVar(&g.noColor, "no-color", false, "use no colour")
	flags.BoolVar(&f.noPrefix, "no-log-prefix", false, "do not put the instance's name before each line")
	flags.BoolVarP(&f.timestamps, "timestamps", timestampsShorthand, false, "put the time before each line")
}

// logPrinter writes lines of several instances to standard output.
type logPrinter struct {
	logFormat
	console *console
	json    bool
	project string
	width   int
	// open is the line that the last piece left unfinished, if any.
	open   *stack.LogLine
	buffer []byte
}

func (a *app) newLogPrinter(format logFormat) *logPrinter {
	return &logPrinter{logFormat: format, console: a.console, json: a.json}
}

// expect makes room for the names of instances that have yet to be created.
func (p *logPrinter) expect(wanted *stack.Stack, services []string) {
	p.project = wanted.Name
	for _, name := range services {
		service := wanted.Services[name]
		p.label(wanted.InstanceName(service, service.Replicas()))
	}
}

func (p *logPrinter) label(instance string) string {
	if rest, ok := strings.CutPrefix(instance, p.project); ok && len(rest) > 1 && (rest[0] == '-' || rest[0] == '_') {
		instance = rest[1:]
	}
	p.width = max(p.width, len(instance))
	return instance
}

// logColours leave out red, which means failure everywhere else.
var logColours = []colour{"36", "33", "32", "35", "34", "96", "93", "92", "95", "94"}

// jsonLine is a line of `logs --json`.
type jsonLine struct {
	Service  string    `json:"service"`
	Instance string    `json:"instance"`
	Time     time.Time `json:"time"`
	Stream   string    `json:"stream"`
	Line     string    `json:"line"`
	// Partial marks a piece whose line has not ended.
	Partial bool `json:"partial,omitempty"`
}

func (p *logPrinter) print(lines []stack.LogLine) error {
	p.buffer = p.buffer[:0]
	for _, line := range lines {
		if p.json {
			if err := printJSONLine(jsonOf(line)); err != nil {
				return err
			}
			continue
		}
		continues := p.open != nil && p.open.Instance == line.Instance && p.open.Stderr == line.Stderr && !line.Note
		if p.open != nil && !continues {
			p.buffer = append(p.buffer, '\n')
		}
		if !continues {
			p.appendPrefix(line)
		}
		if p.buffer, p.open = append(p.buffer, line.Data...), nil; !line.Complete() {
			p.open = &line
		}
	}
	if len(p.buffer) == 0 {
		return nil
	}
	return p.console.write(os.Stdout, p.buffer)
}

func (p *logPrinter) appendPrefix(line stack.LogLine) {
	if !p.noPrefix {
		label, hash := p.label(line.Instance), fnv.New32a()
		hash.Write([]byte(label))
		tint := logColours[hash.Sum32()%uint32(len(logColours))]
		p.buffer = append(p.buffer, p.console.out.paint(tint, label+strings.Repeat(" ", p.width-len(label))+"  | ")...)
	}
	if p.timestamps {
		p.buffer = line.Time.UTC().AppendFormat(p.buffer, "2006-01-02T15:04:05.000000000Z ")
	}
	if line.Note {
		p.buffer = append(p.buffer, "[tutti] "...)
	}
}

func jsonOf(line stack.LogLine) jsonLine {
	stream := "stdout"
	if line.Note {
		stream = "tutti"
	} else if line.Stderr {
		stream = "stderr"
	}
	return jsonLine{line.Service, line.Instance, line.Time.UTC(), stream, string(bytes.TrimSuffix(line.Data, []byte{'\n'})), !line.Complete()}
}

// close ends a last line that has no end of its own.
func (p *logPrinter) close() {
	if p.open != nil {
		_ = p.console.write(os.Stdout, []byte{'\n'}) // an earlier write has reported a broken output
		p.open = nil
	}
}
