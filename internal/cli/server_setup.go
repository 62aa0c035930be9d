package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tutti/internal/cli/doctor"
	"tutti/internal/text"
)

// setUpServer checks a server before its first `up`, and says what tutti keeps there.
func (a *app) setUpServer(ctx context.Context) error {
	link := a.server.Link
	out, err := link.Run(ctx, "doctor", "--json")
	var report doctor.Report
	if err != nil {
		return err
	} else if json.Unmarshal([]byte(out.Stdout), &report) != nil {
		return fmt.Errorf("%s cannot be checked: %s", link.Target.Destination, text.OneLine(cmp.Or(out.Stderr, out.Stdout)))
	}
	var lines, problems []string
	for _, f := range report.Findings {
		noEngine := f.Area == doctor.Engine && !slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool { return f.Area == doctor.Engine && f.Level == doctor.OK })
		switch {
		case f.Area != doctor.Engine && f.Area != doctor.State, f.Subject == "reboot":
		case f.Level == doctor.Problem, noEngine:
			problems = append(problems, text.Escape("  ✗ "+f.Detail+"; "+f.Hint))
		case f.Level == doctor.Warning:
			a.console.warn(text.Escape("on " + link.Target.Destination + ", " + f.Detail + "; " + f.Hint))
		case f.Level == doctor.OK && (f.Area == doctor.Engine || f.Subject == "folder"):
			lines = append(lines, "  "+a.console.err.paint(green, "✓")+" "+text.Escape(f.Detail))
		}
	}
	if problems != nil {
		return fmt.Errorf("%s cannot run a stack yet:\n%s", link.Target.Destination, strings.Join(problems, "\n"))
	}
	boot, err := link.SetUp(ctx)
	if err != nil {
		return err
	}
	lines = append(lines, "  It puts these there, and nothing as root:", "  + "+text.Escape(link.Program()), "  + its state, certificates and the stacks' files, in "+text.Escape(link.Home))
	if boot.Entry != "" {
		lines = append(lines, "  + "+text.Escape(boot.Entry)+", which brings the stacks back after a reboot")
	}
	if a.noteOnce("this is tutti's first `up` on " + link.Target.Destination); !a.terse() {
		a.console.sayf("%s", strings.Join(lines, "\n"))
	}
	if boot.Caveat != "" {
		a.console.warn(text.Escape("on " + link.Target.Destination + ", " + boot.Caveat))
	}
	return nil
}
