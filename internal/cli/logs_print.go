package cli

import (
	"bytes"
	"hash/fnv"
	"os"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"tutti/internal/stack"
)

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
