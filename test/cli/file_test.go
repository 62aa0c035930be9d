package cli

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"
)

func TestEncodingsOfAFileAreOneStack(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const file = "services:\n  api:\n    command: |\n      echo \"$WORD $$EXTRA\"\n      exec sleep 600\n    env_file: extra.env\n    x-tutti: {process: true}\n"
	crlf := strings.NewReplacer("\n", "\r\n").Replace
	wide := func(order binary.AppendByteOrder) func(string) string {
		return func(text string) string {
			var data []byte
			for _, unit := range utf16.Encode([]rune("\ufeff" + crlf(text))) {
				data = order.AppendUint16(data, unit)
			}
			return string(data)
		}
	}
	config := func(encode func(string) string) result {
		p.write("compose.yaml", encode(file))
		p.write(".env", encode("WORD=grüß\n"))
		p.write("extra.env", encode("EXTRA=dich\n"))
		return p.run(0, "config", "--format", "json").says("grüß", `"EXTRA": "dich"`).omits("warning")
	}
	want := config(strings.Clone).stdout
	for _, encode := range []func(string) string{
		crlf, func(text string) string { return "\ufeff" + text }, wide(binary.LittleEndian), wide(binary.BigEndian),
	} {
		config(encode).outputIs(want)
	}
}

func TestBadFileIsRefusedWithItsLineAndLittleMemory(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const good = "services:\n  api: {command: sleep 600, x-tutti: {process: true}}\n"
	p.write("compose.yaml", good)
	// On Linux a child's peak starts from its parent's, and the race detector multiplies both.
	most := max(100<<10, 2*p.run(0, "config").peakKiB())

	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 9; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 10))
	}
	for addition, wanted := range map[string][]string{
		"  web:\n    imgae: nginx\n":                                                 {"compose.yaml:4", "imgae", `"image"`},
		"  web:\n\timage: nginx\n":                                                   {"compose.yaml:4", "tab"},
		"  web:\n    image: nginx\n    depends_on: [apo]":                            {"compose.yaml:5", "apo", `"api"`},
		"  web:\n    x-tutti: {proces: true}":                                        {"compose.yaml:4", "proces", `"process"`},
		"  hen: {image: a, depends_on: [egg]}\n  egg: {image: a, depends_on: [hen]}": {"compose.yaml:", "cycle", "hen", "egg"},
		bomb: {"compose.yaml:", "alias"},
		"x-deep: " + strings.Repeat("[", 9000) + strings.Repeat("]", 9000): {"compose.yaml:3", "100"},
	} {
		p.write("compose.yaml", good+addition)
		if peak := p.run(2, "config").says(wanted...).peakKiB(); runtime.GOOS == "linux" && peak > most {
			t.Errorf("refusing %.40q took %d KiB, over %d", addition, peak, most)
		}
	}
}

func (r result) peakKiB() int64 { return r.command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss }
