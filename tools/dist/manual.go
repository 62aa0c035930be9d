package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const rootSections = `.SH ENVIRONMENT
.TP
.B TUTTI_HOME
The state folder; by default tutti in the XDG state folder.
.TP
.B TUTTI_TARGET
Stands in for \-\-target.
.PP
Compose's COMPOSE_* variables, DOCKER_HOST, KUBECONFIG and NO_COLOR also hold.
.SH EXIT STATUS
0 done; 1 the operation failed; 2 bad usage or a bad file, and nothing was changed; 3 plan \-\-exit\-code found steps; 130 interrupted.
`

// pages returns a manual page for a command, and for each one beneath it.
func (r release) pages(command *cobra.Command) []file {
	var page strings.Builder
	fmt.Fprintf(&page, ".TH %s 1 %s \"tutti %s\" \"tutti manual\"\n", roff(strings.ToUpper(pageName(command))), r.time.Format(time.DateOnly), r.version)
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n", pageName(command), roff(command.Short))
	fmt.Fprintf(&page, ".SH SYNOPSIS\n%s\n", roff(command.UseLine()))
	fmt.Fprintf(&page, ".SH DESCRIPTION\n%s\n", strings.ReplaceAll(roff(cmp.Or(command.Long, command.Short+".")), "\n\n", "\n.PP\n"))

	var beneath []file
	if command.HasAvailableSubCommands() {
		page.WriteString(".SH COMMANDS\n")
	}
	for _, child := range command.Commands() {
		if child.IsAvailableCommand() {
			fmt.Fprintf(&page, ".TP\n.BR %s (1)\n%s\n", roff(pageName(child)), roff(child.Short))
			beneath = append(beneath, r.pages(child)...)
		}
	}
	if command.Flags().HasAvailableFlags() {
		page.WriteString(".SH OPTIONS\n")
	}
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			page.WriteString(option(flag))
		}
	})
	fmt.Fprintf(&page, ".SH EXAMPLES\n.nf\n%s\n.fi\n", roff(command.Example))
	if command.HasParent() {
		fmt.Fprintf(&page, ".SH SEE ALSO\n.BR %s (1)\n", roff(pageName(command.Parent())))
	} else {
		page.WriteString(rootSections)
	}
	return append(beneath, file{path: pageName(command) + ".1", data: []byte(page.String())})
}

func pageName(command *cobra.Command) string {
	return strings.ReplaceAll(command.CommandPath(), " ", "-")
}

func option(flag *pflag.Flag) string {
	names := "--" + flag.Name
	if flag.Shorthand != "" {
		names = "-" + flag.Shorthand + ", " + names
	}
	value, usage := pflag.UnquoteUsage(flag)
	switch flag.DefValue {
	case "", "false", "0", "0s", "[]":
	default:
		usage += " (default " + flag.DefValue + ")"
	}
	return fmt.Sprintf(".TP\n\\fB%s\\fR \\fI%s\\fR\n%s\n", roff(names), value, roff(usage))
}

// roff keeps text from being read as requests, and a command's characters from being typeset as punctuation.
func roff(s string) string {
	escapes := map[rune]string{'\\': `\e`, '-': `\-`, '\'': `\(aq`, '`': `\(ga`, '~': `\(ti`, '^': `\(ha`}
	var out strings.Builder
	for i, r := range s {
		switch {
		case escapes[r] != "":
			out.WriteString(escapes[r])
		case r == '.' && (i == 0 || s[i-1] == '\n'):
			out.WriteString(`\&.`)
		case r > '~':
			fmt.Fprintf(&out, `\[u%04X]`, r)
		default:
			out.WriteRune(r)
		}
	}
	return out.String()
}
