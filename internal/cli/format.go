package cli

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"unicode"

	"github.com/docker/cli/cli/command/formatter"
	"github.com/docker/cli/cli/command/formatter/tabwriter"
	"github.com/docker/cli/templates"

	"tutti/internal/stack"
)

// dockerHeadings are those that do not follow from their field's name.
var dockerHeadings = map[string]string{
	"ID": "CONTAINER ID", "RunningFor": "CREATED", "CPUPerc": "CPU %", "MemPerc": "MEM %", "MemUsage": "MEM USAGE / LIMIT",
	"NetIO": "NET I/O", "BlockIO": "BLOCK I/O", "PIDs": "PIDS",
}

// headingsOf gives each field of a row its heading: its `heading` tag, or else Docker's.
func headingsOf[Row any]() formatter.SubHeaderContext {
	headings := formatter.SubHeaderContext{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Row]()) {
		var words []rune
		for i, letter := range field.Name {
			if i > 0 && unicode.IsUpper(letter) {
				words = append(words, ' ')
			}
			words = append(words, unicode.ToUpper(letter))
		}
		headings[field.Name] = cmp.Or(field.Tag.Get("heading"), dockerHeadings[field.Name], string(words))
	}
	return headings
}

// printFormatted prints rows as Docker's --format does: as lines of JSON, through a template, or as a table of one.
func printFormatted[Row any](format string, rows []Row) error {
	out, err := formatRows(format, rows)
	fmt.Print(out)
	return err
}

func formatRows[Row any](format string, rows []Row) (string, error) {
	layout := format
	if format == formatter.JSONFormatKey {
		layout = formatter.JSONFormat
	}
	layout, table := strings.CutPrefix(layout, formatter.TableFormatKey)
	parsed, err := templates.Parse(strings.NewReplacer(`\t`, "\t", `\n`, "\n").Replace(strings.Trim(layout, " ")) + "\n")
	if err != nil || !strings.Contains(layout, "{{") {
		return "", stack.Invalidf("--format cannot be %q; give table, json, or a Go template such as '{{.Name}}'", format)
	}
	var body, out strings.Builder
	for _, row := range rows {
		if err := parsed.Execute(&body, row); err != nil {
			return "", stack.Invalidf("--format: %v", err)
		}
	}
	if !table {
		return body.String(), nil
	}
	// A heading is only text, so a template that looks into its field ends the line there, as it does for Docker.
	_ = parsed.Funcs(templates.HeaderFunctions).Execute(&out, headingsOf[Row]())
	lines := strings.TrimSuffix(out.String(), "\n") + "\n" + body.String()
	out.Reset()
	columns := tabwriter.NewWriter(&out, 10, 1, 3, ' ', 0)
	_, err = columns.Write([]byte(lines))
	err = cmp.Or(err, columns.Flush())
	return out.String(), err
}

func printLines(lines []string) {
	for _, line := range lines {
		fmt.Println(line)
	}
}
