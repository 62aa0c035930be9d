package cli

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"

	"tutti/internal/text"
)

// colour is an SGR parameter.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	dim    colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// palette colours text for one stream, or leaves it alone.
type palette bool

func (p palette) paint(c colour, s string) string {
	if !p || c == plain || s == "" {
		return s
	}
	return "\x1b[" + string(c) + "m" + s + "\x1b[0m"
}

// span is a piece of a line in one colour. Lines stay in spans until they are measured and cut.
type span struct {
	colour colour
	text   string
}

func (p palette) line(spans []span, width int) string {
	var out strings.Builder
	for _, s := range spans {
		used := runewidth.StringWidth(s.text)
		if used > width {
			out.WriteString(p.paint(s.colour, runewidth.Truncate(s.text, width, "…")))
			break
		}
		width -= used
		out.WriteString(p.paint(s.colour, s.text))
	}
	return strings.TrimRight(out.String(), " ")
}

// console owns the terminal. It keeps a live block at the bottom of standard error while other output scrolls
// past above it.
type console struct {
	// server names the command's target, if that is one.
	server   string
	out, err palette
	// live is set when progress may be redrawn in place.
	live, verbose bool
	// status takes the lines of progress.
	status *os.File

	mu    sync.Mutex
	block [][]span
	// drawn holds the width of each line of the block that is on the screen.
	drawn []int
	// midLine is set while the last output has not ended its line, which the block must then not overwrite.
	midLine bool
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func newConsole() *console {
	c := &console{}
	c.configure(globals{})
	return c
}

func (c *console) configure(g globals) {
	capable := os.Getenv("TERM") != "dumb" && g.ansi != "never"
	wanted := func(file *os.File) palette {
		return palette(!g.noColor && (g.ansi == "always" || capable && os.Getenv("NO_COLOR") == "" && isTerminal(file)))
	}
	c.out, c.err = wanted(os.Stdout), wanted(os.Stderr)
	c.live = g.progress == "tty" || (g.progress == "" || g.progress == "auto") && capable && isTerminal(os.Stderr)
	c.verbose, c.status = g.verbose, os.Stderr
	if moved, _ := strconv.ParseBool(os.Getenv("COMPOSE_STATUS_STDOUT")); moved { // anything else is no
		c.status, c.live = os.Stdout, c.live && isTerminal(os.Stdout)
	}
}

func (*console) size() (columns, rows int) {
	columns, rows, err := term.GetSize(int(os.Stderr.Fd()))
	if err != nil || columns == 0 {
		return 80, 24
	}
	return columns, rows
}

func (c *console) erase() string {
	columns, _ := c.size()
	rows := 0
	for _, width := range c.drawn { // a window that has shrunk has wrapped them
		rows += max(1, (width+columns-1)/columns)
	}
	if c.drawn = nil; rows == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", rows)
}

func (c *console) draw() string {
	if c.midLine {
		return ""
	}
	columns, _ := c.size()
	var out strings.Builder
	for _, spans := range c.block {
		c.drawn = append(c.drawn, runewidth.StringWidth(palette(false).line(spans, columns-1)))
		out.WriteString(c.err.line(spans, columns-1) + "\n")
	}
	return out.String()
}

// show replaces the live block.
func (c *console) show(block [][]span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.block = block
	fmt.Fprint(os.Stderr, c.erase()+c.draw())
}

// settle replaces the live block with lines that stay.
func (c *console) settle(block [][]span) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.endLine()
	c.block = block
	fmt.Fprint(os.Stderr, c.erase()+c.draw())
	c.block, c.drawn = nil, nil
}

func (c *console) close() { c.settle(nil) }

func (c *console) endLine() {
	if c.midLine {
		fmt.Fprintln(os.Stderr)
		c.midLine = false
	}
}

// write puts output above the live block.
func (c *console) write(w *os.File, data []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if w == os.Stderr {
		c.endLine()
	}
	if len(c.drawn) > 0 {
		fmt.Fprint(os.Stderr, c.erase())
	}
	_, err := w.Write(data)
	if c.live && len(data) > 0 && isTerminal(w) {
		c.midLine = data[len(data)-1] != '\n'
	}
	if len(c.block) > 0 {
		fmt.Fprint(os.Stderr, c.draw())
	}
	return err
}

// say writes whole lines to standard error.
func (c *console) say(lines string) {
	_ = c.write(os.Stderr, []byte(lines)) // there is nowhere left to report it
}

func (c *console) sayf(format string, args ...any) { c.say(c.aimed(fmt.Sprintf(format+"\n", args...))) }

// aimed adds --target to the commands that a message advises, where that is a server. Pasted without it, they would act
// on this machine's stack of the same name.
func (c *console) aimed(message string) string {
	if c.server == "" {
		return message
	}
	command := "tutti --target " + c.server + " "
	if rest, ok := strings.CutPrefix(message, "tutti "); ok && !strings.HasPrefix(rest, "--target ") {
		message = command + rest
	}
	return strings.NewReplacer("`tutti --target ", "`tutti --target ", "`tutti ", "`"+command).Replace(message)
}

// statusf writes a line of progress.
func (c *console) statusf(format string, args ...any) {
	_ = c.write(c.status, fmt.Appendf(nil, format+"\n", args...)) // the work matters more than its report
}

func (c *console) debugf(format string, args ...any) {
	if c.verbose {
		c.sayf("%s", c.err.paint(dim, "debug: "+text.Escape(fmt.Sprintf(format, args...))))
	}
}

func (c *console) warn(message string) { c.sayf("%s %s", c.err.paint(yellow, "warning:"), message) }

func (c *console) errorf(format string, args ...any) {
	c.sayf("%s %s", c.err.paint(red, "error:"), fmt.Sprintf(format, args...))
}

// print writes a result to standard output.
func (c *console) print(result string) error { return c.write(os.Stdout, []byte(result)) }

// table aligns cells in columns. Empty columns at the end of a row are left off.
func (p palette) table(rows [][]span) string {
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], runewidth.StringWidth(cell.text))
		}
	}
	var out strings.Builder
	for _, row := range rows {
		line := ""
		for i, cell := range row {
			line += p.paint(cell.colour, cell.text) + strings.Repeat(" ", widths[i]-runewidth.StringWidth(cell.text)+3)
		}
		out.WriteString(strings.TrimRight(line, " ") + "\n")
	}
	return out.String()
}

func cells(c colour, texts ...string) []span {
	row := make([]span, len(texts))
	for i, text := range texts {
		row[i] = span{c, text}
	}
	return row
}
