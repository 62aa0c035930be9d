package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"tutti/internal/source/catalog"
	"tutti/internal/source/intent"
	"tutti/internal/stack"
	"tutti/internal/text"
)

func canAsk() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) }

// fix asks on a terminal for the first input that is missing or invalid.
func (a *app) fix(ctx context.Context, entry *catalog.App, faulty *catalog.InputsError, given map[string]string) (err error) {
	find := func(fault catalog.FieldError) int {
		return slices.IndexFunc(entry.Inputs, func(input catalog.Input) bool { return input.Name == fault.Input })
	}
	if !canAsk() || slices.ContainsFunc(faulty.Errors, func(fault catalog.FieldError) bool { return find(fault) < 0 }) {
		return fmt.Errorf("%w\nGive each with --set KEY=VALUE or in --values FILE; `tutti catalog show %s` describes them", faulty, text.Escape(entry.Name))
	}
	fault := faulty.Errors[0]
	input := entry.Inputs[find(fault)]
	if _, asked := given[input.Name]; asked || !fault.Missing {
		a.console.sayf("%s %s", a.console.err.paint(red, "✗"), text.Escape(input.Name+" "+fault.Message))
	} else if input.Description != "" {
		a.console.sayf("%s", a.console.err.paint(dim, text.OneLine(input.Description)))
	}
	given[input.Name], err = a.ask(ctx, input)
	return err
}

// ask reads one line from the terminal, unseen if it is a secret.
func (a *app) ask(ctx context.Context, input catalog.Input) (string, error) {
	prompt := input.Label()
	if input.Choices != nil {
		prompt += " [" + strings.Join(input.Choices, ", ") + "]"
	} else if input.Type == "boolean" {
		prompt += " [yes, no]"
	}
	in := int(os.Stdin.Fd())
	saved, err := term.GetState(in)
	if err != nil {
		return "", err
	}
	restore := func() { _ = term.Restore(in, saved) } // it fails only if the terminal is gone
	defer restore()
	if input.Secret {
		if err := stopEcho(in); err != nil {
			return "", err
		}
	}
	fmt.Fprintf(os.Stderr, "%s: ", a.console.err.paint(bold, text.OneLine(prompt)))
	select {
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
		return "", context.Cause(ctx)
	case line := <-start(readLine):
		if input.Secret || line == nil {
			fmt.Fprintln(os.Stderr)
		}
		if line == nil {
			return "", stack.Invalidf("%s has no answer, so nothing was changed", input.Name)
		}
		return *line, nil
	}
}

// readLine reads no further than the line's end, since the next question has the rest. It returns nil for no more.
func readLine() *string {
	var line []byte
	for c := make([]byte, 1); ; line = append(line, c[0]) {
		if _, err := os.Stdin.Read(c); err != nil {
			return nil
		}
		if c[0] == '\n' {
			return new(string(line))
		}
	}
}

func listPrivileges(privileges []stack.Privilege) string {
	var list strings.Builder
	for _, privilege := range privileges {
		fmt.Fprintf(&list, "  - %s\n", text.Escape(privilege.String()))
	}
	return list.String()
}

func listConsents(consents ...intent.Consent) string {
	var list strings.Builder
	for _, consent := range consents {
		fmt.Fprintf(&list, "The app %s needs consent:\n%s", text.Escape(consent.App), listPrivileges(consent.Privileges))
	}
	return list.String()
}

// consent asks once for all the apps of a request, and marks them as approved.
func (a *app) consent(ctx context.Context, wanted *intent.Wanted, yes bool) error {
	err := a.agree(ctx, listConsents(wanted.Unapproved()...), yes)
	if err == nil {
		wanted.Approve()
	}
	return err
}

func (a *app) agree(ctx context.Context, list string, yes bool) error {
	switch {
	case list == "":
		return nil
	case !yes && !canAsk():
		return stack.Invalidf("nothing was changed. %sTo agree, pass --yes to `install` or `up`", list)
	case yes && a.terse():
		return nil
	}
	if a.console.sayf("%s", strings.TrimSuffix(list, "\n")); yes {
		a.console.sayf("Agreed with --yes.")
		return nil
	}
	return a.confirm(ctx, "Allow this?", "--yes")
}
