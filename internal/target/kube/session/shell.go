package session

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"tutti/internal/target"
)

// A cluster's exec takes only a command line, which is part of a URL that audit logs keep. So a shell in the
// container reads the variables and the folder from the first line of its input, and then becomes the command.
const (
	readSettings  = "IFS= read -r tutti_settings || exit 126\n"
	applySettings = "tutti_newline='\n'; eval \"$tutti_settings\" || exit 126\n"
	// A terminal would echo that line and cut it short, so the shell switches that off and says when it has.
	prompt         = "\x1etutti\x1e"
	promptSettings = "tutti_mode=$(stty -g); stty -echo -icanon; printf '\\036tutti\\036'\n" + readSettings + "stty \"$tutti_mode\"\n"

	inForeground = `exec "$@"`
	inBackground = `command -v "$1" >/dev/null || { echo "$1: not found" >&2; exit 127; }; trap '' HUP; "$@" </dev/null >/dev/null 2>&1 &`
)

// execCommand runs a command, through a shell if it has settings that a cluster has no field for.
func (c container) execCommand(ctx context.Context, command target.Command, streams target.Streams) (int, error) {
	if len(command.Env) == 0 && command.WorkingDir == "" && !command.Detach {
		return c.exec(ctx, streams, command.Args...)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	script, streams := throughShell(ctx, command, streams)
	code, err := c.exec(ctx, streams, append([]string{"sh", "-c", script, "sh"}, command.Args...)...)
	if isMissing(err) {
		err = fmt.Errorf("on a cluster, variables, a folder and --detach need `sh`, which the image of %s lacks; `tutti run` has them without it", c.pod)
	}
	return code, err
}

// throughShell returns the script that starts a command, and the streams to run it with.
func throughShell(ctx context.Context, command target.Command, streams target.Streams) (string, target.Streams) {
	read, start := readSettings, inForeground
	if command.Detach {
		start, streams.In, streams.Terminal = inBackground, nil, nil
	}
	input := []io.Reader{strings.NewReader(settings(command) + "\n")}
	if streams.In != nil {
		input = append(input, streams.In)
	}
	if streams.Terminal != nil {
		out := &promptFilter{out: streams.Out, seen: make(chan struct{})}
		input = append([]io.Reader{eofAt(ctx, out.seen)}, input...)
		if read, streams.Out = promptSettings, out; streams.In == nil {
			input = append(input, eofAt(ctx, nil)) // the end of its input would hang the terminal up
		}
	}
	streams.In = io.MultiReader(input...)
	return read + applySettings + start, streams
}

// eofAt is an empty reader that blocks until an event.
func eofAt(ctx context.Context, event <-chan struct{}) io.Reader {
	return readerFunc(func([]byte) (int, error) {
		select {
		case <-event:
			return 0, io.EOF
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
}

var shellName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*=`)

// settings is one line of shell, with no control character that a terminal would act on.
func settings(command target.Command) string {
	steps := []string{":"}
	if command.WorkingDir != "" {
		steps = append(steps, "cd -- "+quote(command.WorkingDir))
	}
	var others []string
	for _, entry := range command.Env {
		if shellName.MatchString(entry) {
			steps = append(steps, "export "+quote(entry))
		} else {
			others = append(others, quote(entry))
		}
	}
	if others != nil {
		steps = append(steps, "set -- env -- "+strings.Join(others, " ")+` "$@"`)
	}
	return strings.Join(steps, " && ")
}

// quote makes any text one word of settings.
func quote(word string) string {
	var quoted strings.Builder
	for _, b := range []byte(word) {
		switch {
		case b == '\'':
			quoted.WriteString(`'\''`)
		case b == '\n':
			quoted.WriteString(`'"$tutti_newline"'`)
		case b < ' ' || b == 0x7f:
			fmt.Fprintf(&quoted, `'"$(printf '\%03o')"'`, b)
		default:
			quoted.WriteByte(b)
		}
	}
	return "'" + quoted.String() + "'"
}

// promptFilter takes the shell's prompt out of a terminal's output.
type promptFilter struct {
	out  io.Writer
	seen chan struct{}
	// held may be the start of the prompt.
	held   []byte
	passed bool
}

func (f *promptFilter) Write(data []byte) (int, error) {
	pass := data
	if !f.passed {
		f.held = append(f.held, data...)
		if before, after, found := bytes.Cut(f.held, []byte(prompt)); found {
			pass, f.passed = slices.Concat(before, after), true
			close(f.seen)
		} else {
			start := 0
			for !strings.HasPrefix(prompt, string(f.held[start:])) {
				start++
			}
			pass, f.held = f.held[:start], f.held[start:]
		}
	}
	if f.out == nil {
		return len(data), nil
	}
	_, err := f.out.Write(pass)
	return len(data), err
}
