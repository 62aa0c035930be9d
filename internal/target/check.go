package target

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// RunCheck runs a healthcheck once beside an instance, and returns what is wrong, or "". It fails if it cannot run it.
func RunCheck(ctx context.Context, t Target, instance stack.Instance, check *stack.Healthcheck) (problem string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	output := text.NewTranscript(nil)
	switch code, err := t.Exec(ctx, instance, Command{Args: check.Command()}, Streams{Out: output, Err: output}); {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("its check did not end in %s", check.Timeout), nil
	case err != nil || code == 0:
		return "", err
	default:
		return DescribeCheck(code, strings.Join(output.Lines(), " ")), nil
	}
}

// DescribeCheck words the result of a check's command that failed.
func DescribeCheck(code int, output string) string {
	description := fmt.Sprintf("its check exited with code %d", code)
	if output = text.OneLine(output); output != "" {
		description += ": " + output
	}
	return description
}
