package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/proc"
	"tutti/internal/secret"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// AgentCommand is the hidden command that answers a question.
const AgentCommand = "cloud-agent"

// gracePeriod is how long a cancelled agent gets to tag the bucket that it has just made.
const gracePeriod = 10 * time.Second

// Ask puts a question to the cloud as the user whose environment it is given. What the cloud says against it is a *Error.
func Ask(ctx context.Context, env proc.Env, question Question) (answer Answer, err error) {
	limit := stack.DefaultDeadline
	if question.Action == Delete {
		limit = stack.LongDeadline
	}
	ctx, cancel := context.WithTimeoutCause(ctx, limit, &Error{Reason: "the cloud did not answer in " + limit.String(), Next: "check the network, and any program that gives your credentials"})
	defer cancel()
	input, err := json.Marshal(question)
	if err != nil {
		return answer, err
	}
	var complaints bytes.Buffer
	command := exec.CommandContext(ctx, background.Executable(), AgentCommand)
	command.Args[0], command.Env, command.Stdin, command.Stderr = "tutti", proc.Env{}.With(env...), bytes.NewReader(input), &complaints
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(syscall.SIGTERM) }, gracePeriod
	if info, err := os.Stat(env.Get("PWD")); err == nil && info.IsDir() { // a variable may name a file from there
		command.Dir = env.Get("PWD")
	}
	output, err := command.Output()
	switch malformed := json.Unmarshal(output, &answer); {
	case ctx.Err() != nil:
		return Answer{}, context.Cause(ctx)
	case malformed != nil:
		first, _, _ := strings.Cut(complaints.String(), "\n")
		return Answer{}, fmt.Errorf("the process that calls the cloud gave no answer: %w %s", cmp.Or(err, malformed), text.Printable(secret.InText(first)))
	case answer.Err != nil:
		return answer, answer.Err
	}
	return answer, nil
}
