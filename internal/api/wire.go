// Package api is the daemon's HTTP API, with its server and its client. The command line has no other way to a
// stack's state.
package api

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tutti/internal/background"
	"tutti/internal/engine"
	"tutti/internal/home"
	"tutti/internal/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
)

const prefix = "/api/v1"

// headerBuild carries the age of the client's binary, so that a newer one replaces an older daemon.
const headerBuild = "Tutti-Build"

// headerEnv carries the caller's environment, which a cluster's credentials may need. A URL would show it in errors.
const headerEnv = "Tutti-Env"

// encodeEnv leaves out the values that are too long to be a credential, so that the header stays within its limit.
func encodeEnv(env proc.Env) string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return len(entry) > 16<<10 })
	return base64.StdEncoding.EncodeToString([]byte(strings.Join(env, "\x00")))
}

func decodeEnv(header string) proc.Env {
	data, _ := base64.StdEncoding.DecodeString(header) // without it, only credentials that need none work
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
}

var buildTime = sync.OnceValue(func() int64 {
	info, err := os.Stat(background.Executable())
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
})

func process(dir home.Dir) background.Process {
	return background.Process{Dir: string(dir), Name: "daemon", Args: []string{"daemon", "run", "--on-demand", string(dir)}}
}

// Daemon describes the daemon. PID is 0 if none runs.
type Daemon struct {
	PID     int       `json:"pid"`
	Running bool      `json:"running"`
	Version string    `json:"version,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Home    string    `json:"home"`
}

type submitted struct {
	Operation string `json:"operation"`
}

type cancellation struct {
	Cancelled bool `json:"cancelled"`
}

// The types of problem that a client tells apart.
const (
	problemInvalid     = "tutti:invalid"
	problemNoService   = "tutti:unknown-service"
	problemRefused     = "tutti:refused"
	problemUnreachable = "tutti:unreachable"
)

func toProblem(err error) error {
	if refused, ok := errors.AsType[*engine.RefusedError](err); ok {
		notices, _ := json.Marshal(refused.Notices) // plain data always marshals
		return &background.Problem{Type: problemRefused, Status: http.StatusUnprocessableEntity, Detail: err.Error(), Errors: notices}
	}
	if _, ok := errors.AsType[*engine.UnknownServiceError](err); ok {
		return &background.Problem{Type: problemNoService, Status: http.StatusNotFound, Detail: err.Error()}
	}
	if errors.Is(err, engine.ErrNoOperation) {
		return &background.Problem{Type: problemInvalid, Status: http.StatusNotFound, Detail: err.Error()}
	}
	if _, ok := errors.AsType[*stack.InputError](err); ok {
		return &background.Problem{Type: problemInvalid, Status: http.StatusBadRequest, Detail: err.Error()}
	}
	if _, ok := errors.AsType[*stack.UnreachableError](err); ok {
		return &background.Problem{Type: problemUnreachable, Status: http.StatusBadGateway, Detail: err.Error()}
	}
	return err
}

func fromProblem(err error) error {
	problem, ok := errors.AsType[*background.Problem](err)
	if !ok {
		return err
	}
	refused := &engine.RefusedError{}
	switch {
	case problem.Type == problemRefused && json.Unmarshal(problem.Errors, &refused.Notices) == nil:
		return refused
	case problem.Type == problemNoService:
		return &engine.UnknownServiceError{InputError: stack.InputError{Message: problem.Detail}}
	case problem.Type == problemInvalid:
		return &stack.InputError{Message: problem.Detail}
	case problem.Type == problemUnreachable:
		return &stack.UnreachableError{Message: problem.Detail}
	}
	return err
}

// query is a URL's parameters. Reading one that is malformed notes an error and gives the zero value.
type query struct {
	url.Values
	err error
}

func newQuery() *query { return &query{Values: url.Values{}} }

func (q *query) setFlag(key string, on bool) *query {
	if on {
		q.Set(key, "true")
	}
	return q
}

func (q *query) setNumber(key string, n int64) *query {
	q.Set(key, strconv.FormatInt(n, 10))
	return q
}

func (q *query) setTime(key string, t time.Time) *query {
	if !t.IsZero() {
		q.Set(key, t.Format(time.RFC3339Nano))
	}
	return q
}

func setJSON[T any](q *query, key string, value *T) *query {
	if value != nil {
		data, _ := json.Marshal(value) // plain data always marshals
		q.Set(key, string(data))
	}
	return q
}

func fromJSON[T any](s string) (value *T, err error) {
	err = json.Unmarshal([]byte(s), &value)
	return value, err
}

func (q *query) setConnection(connection *target.Connection) *query {
	return setJSON(q, "engine", connection)
}

func (q *query) setSelection(selection engine.Selection) *query {
	q.Values["service"] = selection.Services
	return q.setNumber("index", int64(selection.Index))
}

func parse[T any](q *query, key string, parse func(string) (T, error)) (value T) {
	if !q.Has(key) {
		return value
	}
	value, err := parse(q.Get(key))
	if err != nil && q.err == nil {
		q.err = stack.Invalidf("the parameter %s: %v", key, err)
	}
	return value
}

func (q *query) flag(key string) bool  { return parse(q, key, strconv.ParseBool) }
func (q *query) number(key string) int { return parse(q, key, strconv.Atoi) }

func (q *query) time(key string) time.Time {
	return parse(q, key, func(s string) (time.Time, error) { return time.Parse(time.RFC3339Nano, s) })
}

func (q *query) selection() engine.Selection {
	return engine.Selection{Services: q.Values["service"], Index: q.number("index")}
}
