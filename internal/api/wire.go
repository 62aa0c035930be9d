// Package api is the daemon's HTTP API, with its server and its client. The command line calls it on a private
// socket and the dashboard on a port, and neither has another way to a stack's state.
package api

import (
	"encoding/base64"
	"encoding/json"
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
	"tutti/internal/store"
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
	return background.Process{
		Dir: string(dir), Name: "daemon", Args: []string{"daemon", "run", "--on-demand", string(dir)},
		Check: func() error { return store.CheckFormat(dir) },
	}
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
	Operation string         `json:"operation" doc:"The id to follow or cancel it by."`
	Stack     string         `json:"stack" doc:"The id of its stack."`
	Notices   []stack.Notice `json:"notices,omitempty" doc:"What was amiss in the file."`
}

type cancellation struct {
	Cancelled bool `json:"cancelled"`
}

// query is the parameters of a client's URL.
type query struct{ url.Values }

func newQuery() *query { return &query{url.Values{}} }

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

func (q *query) setConnection(connection *target.Connection) *query {
	return setJSON(q, "engine", connection)
}

func (q *query) setSelection(selection engine.Selection) *query {
	q.Values["service"] = selection.Services
	return q.setNumber("index", int64(selection.Index))
}
