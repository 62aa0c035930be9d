package cli

import (
	"cmp"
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

// askInput asks on a terminal for the first input that is missing or invalid.
func (a *app) askInput(ctx context.Context, entry *catalog.App, invalid *catalog.InputsError, given map[string]string) (err error) {
	find := func(field catalog.FieldError) int {
		return slices.IndexFunc(entry.Inputs, func(input catalog.Input) bool { return input.Name == field.Input })
	}
	if !canAsk() || slices.ContainsFunc(invalid.Errors, func(field catalog.FieldError) bool { return find(field) < 0 }) {
		return fmt.Errorf("%w\nGive each with --set KEY=VALUE or in --values FILE; `tutti catalog show %s` describes them", invalid, text.Escape(entry.Name))
	}
	field := invalid.Errors[0]
	input := entry.Inputs[find(field)]
	if _, asked := given[input.Name]; asked || !field.Missing {
		a.console.sayf("%s %s", a.console.err.paint(red, "✗"), text.Escape(input.Name+" "+field.Message))
	} else if input.Description != "" {
		a.console.sayf("%s", a.console.err.paint(dim, text.OneLine(input.Description)))
	}
	given[input.Name], err = a.readAnswer(ctx, input)
	return err
}

// readAnswer reads one line from the terminal, unseen if it is a secret.
func (a *app) readAnswer(ctx context.Context, input catalog.Input) (string, error) {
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
	defer func() { _ = term.Restore(in, saved) }() // it fails only if the terminal is gone
	if input.Secret {
		if err := stopEcho(in); err != nil {
			return "", err
		}
	}
	fmt.Fprintf(os.Stderr, "%s: ", a.console.err.paint(bold, text.OneLine(prompt)))
	line, ended := readLine(ctx)
	if input.Secret || !ended {
		fmt.Fprintln(os.Stderr)
	}
	if !ended {
		return "", cmp.Or(context.Cause(ctx), stack.Invalidf("%s has no answer, so nothing was changed", input.Name))
	}
	return line, nil
}

// readLine reads no further than the line's end, since the next question has the rest. It reports whether that end came.
func readLine(ctx context.Context) (string, bool) {
	select {
	case <-ctx.Done():
		return "", false
	case line := <-start(func() (line string) {
		for c := make([]byte, 1); c[0] != '\n'; line += string(c) {
			if _, err := os.Stdin.Read(c); err != nil {
				break
			}
		}
		return line
	}):
		return strings.CutSuffix(line, "\n")
	}
}

// confirm asks a question on standard input, which may be a pipe, as with Compose. A yes binds the request, if there is
// one yet, to the plan that was shown, as that plan's digest does on the API.
func (a *app) confirm(ctx context.Context, wanted *intent.Wanted, question, flag string) error {
	fmt.Fprintf(os.Stderr, "%s [y/N] ", question)
	line, _ := readLine(ctx) // no answer is a no
	if !isTerminal(os.Stdin) {
		fmt.Fprintln(os.Stderr)
	}
	if word := strings.ToLower(strings.TrimSpace(line)); word != "y" && word != "yes" {
		return cmp.Or(context.Cause(ctx), stack.Invalidf("nothing was changed; answer y, or pass %s", flag))
	} else if wanted == nil {
		return nil
	}
	return wanted.Confirm(ctx)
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
	if err := a.trust(ctx, wanted, yes); err != nil {
		return err
	}
	err := a.agree(ctx, wanted, listConsents(wanted.Unapproved()...), yes)
	if err == nil {
		wanted.Approve()
	}
	return err
}

func (a *app) agree(ctx context.Context, wanted *intent.Wanted, list string, yes bool) error {
	switch {
	case list == "":
		return nil
	case !yes && !canAsk():
		return stack.Invalidf("nothing was changed. %sTo agree, pass --yes to `install` or `up`", list)
	case yes && a.terse():
		return nil
	}
	if a.console.say(list); yes {
		a.console.sayf("Agreed with --yes.")
		return nil
	}
	return a.confirm(ctx, wanted, "Allow this?", "--yes")
}
