// Package api is the daemon's HTTP API, with its server and its client. The command line calls it on a private
// socket and the dashboard on a port, and neither has another way to a stack's state.
//
// A route is one entry, made by answer or stream, in a list such as stackRoutes. Its handler's types give the parameters,
// the body and the OpenAPI document. A command reaches it through a method of Client.
package api

import (
	"encoding/base64"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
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
