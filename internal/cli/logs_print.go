package cli

import (
	"bytes"
	"encoding/json"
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

// logPrinter writes lines of several instances, with Compose's prefixes and to its streams.
type logPrinter struct {
	logFormat
	console *console
	json    bool
	project string
	// keepsStreams sends what an instance wrote to standard error there too. Otherwise all goes to standard output.
	keepsStreams bool
	width        int
	// prefixes holds each instance's, at the present width.
	prefixes map[string]string
	// open is the line that the last piece left unfinished, if any.
	open   *stack.LogLine
	buffer []byte
	// stream is where the buffer goes.
	stream *os.File
}

func (a *app) newLogPrinter(format logFormat) *logPrinter {
	return &logPrinter{logFormat: format, console: a.console, json: a.json, prefixes: map[string]string{}, stream: os.Stdout}
}

// expect is for a command that is attached to services. It makes room for the names of instances that have yet to be created.
func (p *logPrinter) expect(wanted *stack.Stack, services []string) {
	p.project, p.keepsStreams = wanted.Name, true
	for _, name := range services {
		if service := wanted.Services[name]; service.Kind() != stack.Resource { // which has none
			p.label(name, wanted.InstanceName(service, service.Replicas()))
		}
	}
}

// label leaves the project out of a name that was made from it, and makes room for the rest.
func (p *logPrinter) label(service, instance string) string {
	for _, separator := range []string{"-", "_"} {
		rest, generated := strings.CutPrefix(instance, p.project+separator+service+separator)
		if generated && (strings.Trim(rest, "0123456789") == "" || strings.HasPrefix(rest, "run"+separator) || rest == "provider") {
			instance = service + separator + rest
			break
		}
	}
	if len(instance) > p.width {
		p.width = len(instance)
		clear(p.prefixes)
	}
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
	if p.json {
		return p.printJSON(lines)
	}
	for i := range lines {
		line, stream := &lines[i], os.Stdout
		continues := p.open != nil && p.open.Instance == line.Instance && p.open.Stderr == line.Stderr && !line.Note
		if p.open != nil && !continues {
			p.buffer = append(p.buffer, '\n')
		}
		if p.keepsStreams && line.Stderr {
			stream = os.Stderr
		}
		if stream != p.stream {
			if err := p.flush(); err != nil {
				return err
			}
			p.stream = stream
		}
		if !continues {
			p.appendPrefix(line)
		}
		if p.buffer, p.open = append(p.buffer, line.Data...), nil; !line.Complete() {
			p.open = &stack.LogLine{Instance: line.Instance, Stderr: line.Stderr}
		}
	}
	return p.flush()
}

func (p *logPrinter) printJSON(lines []stack.LogLine) error {
	out := bytes.NewBuffer(p.buffer)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for _, line := range lines {
		if err := encoder.Encode(jsonOf(line)); err != nil {
			return err
		}
	}
	p.buffer = out.Bytes()
	return p.flush()
}

func (p *logPrinter) flush() error {
	if len(p.buffer) == 0 {
		return nil
	}
	data := p.buffer
	p.buffer = p.buffer[:0]
	return p.console.write(p.stream, data)
}

// paint gives text the colour of an instance's label.
func (p *logPrinter) paint(label, text string) string {
	hash := fnv.New32a()
	hash.Write([]byte(label))
	return p.console.out.paint(logColours[hash.Sum32()%uint32(len(logColours))], text)
}

func (p *logPrinter) appendPrefix(line *stack.LogLine) {
	if line.Status {
		label := p.label(line.Service, line.Instance)
		p.buffer = append(p.buffer, p.paint(label, label)+" "...)
		return
	}
	if !p.noPrefix {
		prefix, known := p.prefixes[line.Instance]
		if !known {
			label := p.label(line.Service, line.Instance)
			prefix = p.paint(label, label+strings.Repeat(" ", p.width-len(label))+"  | ")
			p.prefixes[line.Instance] = prefix
		}
		p.buffer = append(p.buffer, prefix...)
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
		_ = p.console.write(p.stream, []byte{'\n'}) // an earlier write has reported a broken output
		p.open = nil
	}
}
