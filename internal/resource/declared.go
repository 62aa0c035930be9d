package resource

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// Action is what a provider is asked to do.
type Action string

// The actions. Only Compose's protocol has Stop.
const (
	Up   Action = "up"
	Down Action = "down"
	Stop Action = "stop"
)

// Call is one run of a provider.
type Call struct {
	Action  Action
	Project stack.Project
	Service *stack.Service
	Journal *Journal
	// StateDir is the stack's own folder, whose supervisor may have to run a plugin.
	StateDir string
}

// Result is what a provider has reported.
type Result struct {
	Outputs map[string]string `json:"outputs,omitempty"`
	// Raw holds the variables that go to dependents under their own names, which only Compose's protocol has.
	Raw map[string]string `json:"raw,omitempty"`
}

// Runner runs a declared provider's command or image to its end, and returns the exit code.
type Runner func(ctx context.Context, in io.Reader, out, errOut io.Writer) (int, error)

const longestResult = 1 << 20

// ResultPrefixes begin the line with a provider's result.
var ResultPrefixes = []string{"tutti.result:", "namespace.provision.result:"}

// request is what a declared provider reads.
type request struct {
	Action  Action          `json:"action"`
	Stack   string          `json:"stack"`
	Name    string          `json:"name"`
	Options json.RawMessage `json:"options"`
}

var errDeadline = errors.New("the deadline has passed")

func (c Call) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.timeout(), errDeadline)
}

func (c Call) timeout() time.Duration { return cmp.Or(c.Service.Provider.Timeout, stack.LongDeadline) }

func (c Call) failf(format string, args ...any) error {
	return fmt.Errorf("its provider %s %s", c.Service.Provider.Type, c.Journal.Hide(fmt.Sprintf(format, args...)))
}

// judgeExit words the ways in which a provider's run can go wrong before its output counts.
func (c Call) judgeExit(ctx context.Context, code int, err error) error {
	switch {
	case err != nil && errors.Is(context.Cause(ctx), errDeadline):
		return c.failf("passed its deadline: it timed out after %s, and was ended", c.timeout())
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return c.failf("cannot be run: %v", err)
	case code != 0:
		return c.failf("exited with code %d", code)
	}
	return nil
}

// Declared runs a provider from `x-tutti.providers`.
func (c Call) Declared(ctx context.Context, run Runner) (Result, error) {
	input, err := json.Marshal(request{c.Action, c.Project.Name, c.Service.Name, json.RawMessage(cmp.Or(c.Service.Provider.Options, "{}"))})
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := c.bounded(ctx)
	defer cancel()
	reader := &resultReader{Call: c}
	out, errOut := &text.LineWriter{Each: reader.read, Limit: longestResult}, &text.LineWriter{Each: reader.read, Limit: longestResult}
	code, err := run(ctx, bytes.NewReader(append(input, '\n')), out, errOut)
	out.Flush()
	errOut.Flush()
	if err := c.judgeExit(ctx, code, err); err != nil || c.Action != Up {
		return Result{}, err
	}
	return reader.result()
}

// resultReader tells a provider's result lines from its log.
type resultReader struct {
	Call
	mu      sync.Mutex
	count   int
	last    string
	outputs map[string]string
	err     error
}

var jsonPair = regexp.MustCompile(`([\w.-]+)["']?\s*:\s*("(?:[^"\\]|\\.)*|[^\s,{}]+)`)

func (r *resultReader) read(line string) {
	for _, prefix := range ResultPrefixes {
		if result, ok := strings.CutPrefix(line, prefix); ok {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.count, r.last = r.count+1, result
			if r.outputs, r.err = parseOutputs(result); r.err == nil {
				r.Journal.Learn(r.Service.Provider, r.outputs)
				r.Journal.addResult(r.Service.Provider, r.outputs)
				return
			}
			// What is not JSON goes into the log, and may still hold credentials.
			for _, pair := range jsonPair.FindAllStringSubmatch(result[:min(len(result), longestLine)], -1) {
				r.Journal.Learn(r.Service.Provider, map[string]string{pair[1]: strings.Trim(pair[2], `"'`)})
			}
			break
		}
	}
	r.Journal.Add(line)
}

func (r *resultReader) result() (Result, error) {
	switch {
	case r.count == 0:
		return Result{}, r.failf("printed no result line; it must print one, as in `tutti.result: {}`")
	case r.count > 1:
		return Result{}, r.failf("printed more than one result line: %d of them", r.count)
	case r.err != nil:
		return Result{}, r.failf("%v", r.err)
	}
	if source := r.Service.Provider.Result; source != "" {
		schema, err := CompileSchema(source)
		if err == nil {
			value, _ := jsonschema.UnmarshalJSON(strings.NewReader(r.last)) // it has been parsed once
			err = schema.Validate(value)
		}
		if err != nil {
			return Result{}, r.failf("gave a result that does not fit its schema: %s", summarise(err))
		}
	}
	return Result{Outputs: r.outputs}, nil
}

func parseOutputs(result string) (map[string]string, error) {
	var fields map[string]json.RawMessage
	err := json.Unmarshal([]byte(result), &fields)
	if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); wrongType || err == nil && fields == nil {
		return nil, errors.New("gave a result that does not fit: it must be an object")
	} else if err != nil {
		return nil, fmt.Errorf("gave a result that is not valid JSON: %w", err)
	}
	outputs := make(map[string]string, len(fields))
	for key, value := range fields {
		if outputs[key] = outputText(value); strings.ContainsRune(outputs[key], 0) {
			return nil, fmt.Errorf("gave a result that does not fit: %s holds a NUL, which no variable can", key)
		}
	}
	return outputs, nil
}

// outputText gives a string as it is, null as nothing, and any other value as JSON.
func outputText(value json.RawMessage) string {
	var s string
	if json.Unmarshal(value, &s) == nil {
		return s
	}
	var compact bytes.Buffer
	_ = json.Compact(&compact, value) // what is not JSON gives nothing
	return compact.String()
}
