// Package supervisor is the parent of one stack's host processes. It restarts them, writes their output and exits
// to disk, and ends all that they started. It is a process of its own, so that they outlive the daemon.
package supervisor

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/host/logfile"
	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

// Marker is the variable that every descendant of an instance inherits, by which orphans are found.
const Marker = "TUTTI_INSTANCE"

// Spec says how to run an instance.
type Spec struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"`
	Command []string `json:"command"`
	Dir     string   `json:"dir"`
	// Env is what the file sets. It wins over the inherited environment.
	Env        proc.Env            `json:"env,omitempty"`
	Restart    stack.RestartPolicy `json:"restart"`
	StopSignal syscall.Signal      `json:"stop_signal"`
	StopGrace  time.Duration       `json:"stop_grace"`
	Log        logfile.Limits      `json:"log"`
	// TTY gives it a terminal, for all three streams. OpenStdin keeps its input open, and lets callers write to that.
	TTY       bool `json:"tty,omitempty"`
	OpenStdin bool `json:"open_stdin,omitempty"`
	// Job marks a run that must not be repeated when its exit is lost.
	Job bool `json:"job,omitempty"`
	// Attached marks a run that is a command's own child. The supervisor never starts it, but can end it.
	Attached bool `json:"attached,omitempty"`
	// Meta is the caller's own, kept as it is.
	Meta json.RawMessage `json:"meta,omitempty"`
}

func (s Spec) marker() string { return s.Name + "@" + s.ID }

// MarkerVariable is the environment entry that marks the instance's processes.
func (s Spec) MarkerVariable() string { return Marker + "=" + s.marker() }

// InstanceOf names the instance that a process descends from, or "".
func InstanceOf(pid int) string {
	name, _, _ := strings.Cut(proc.Getenv(pid, Marker), "@")
	return name
}

// IDOf returns the id of the instance that a process descends from, or "".
func IDOf(pid int) string {
	_, id, _ := strings.Cut(proc.Getenv(pid, Marker), "@")
	return id
}

// Record is an instance's spec and state, as it is stored and reported.
type Record struct {
	Spec
	// Version grows with every change, so that a late report can be told from a new one.
	Version int `json:"version"`
	// Fallback is the storable part of the inherited environment, for when the rest is forgotten.
	Fallback proc.Env `json:"fallback,omitempty"`

	Phase      stack.Phase   `json:"phase"`
	Process    proc.Identity `json:"process"`
	Boot       string        `json:"boot,omitempty"`
	Restarts   int           `json:"restarts"`
	CreatedAt  time.Time     `json:"created_at"`
	StartedAt  time.Time     `json:"started_at,omitzero"`
	FinishedAt time.Time     `json:"finished_at,omitzero"`
	ExitCode   int           `json:"exit_code"`
	ExitNote   string        `json:"exit_note,omitempty"`
	Error      string        `json:"error,omitempty"`
	// Stopped is set once someone has asked for the run to end.
	Stopped bool `json:"stopped,omitempty"`
	// Paused is set while the present run is frozen.
	Paused bool `json:"paused,omitempty"`
	// Lost marks an instance that an earlier supervisor ran, and that waits to be started again.
	Lost    bool `json:"lost,omitempty"`
	Removed bool `json:"removed,omitempty"`
}

func (r Record) unfinished() bool {
	return r.Phase == stack.PhaseRunning || r.Phase == stack.PhaseRestarting
}

// Inheritance is the environment that an instance gets from a command. It is held in memory only.
type Inheritance struct {
	Env proc.Env `json:"env,omitempty"`
	// Replace drops an environment that is remembered from an earlier command.
	Replace bool `json:"replace,omitempty"`
	// Like names instances, of which the first that remembers an environment passes it on in place of Env.
	Like []string `json:"like,omitempty"`
}

type createRequest struct {
	Spec        Spec        `json:"spec"`
	Inheritance Inheritance `json:"inheritance"`
}

type stopRequest struct {
	// Grace overrides the spec's.
	Grace *time.Duration `json:"grace,omitempty"`
}

type signalRequest struct {
	Signal syscall.Signal `json:"signal"`
}

type inputRequest struct {
	Data []byte `json:"data"`
}

// Size is a terminal's, in characters.
type Size struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Output counts an instance's writes to its log, and says whether more may come.
type Output struct {
	Writes  uint64 `json:"writes"`
	Running bool   `json:"running"`
}

// protocol is raised with each change to what a supervisor is asked or does, and then the next `up` restarts the host
// processes of each stack that needs the change. Until that `up`, the daemon lists, watches and stops them through the
// supervisor that runs.
const protocol = "2"

// beforeTerminals is the protocol that lacks only pausing, and a spec's TTY and OpenStdin. It does for a stack that has neither key.
const beforeTerminals = "1"

func process(dir string) background.Process {
	return background.Process{Dir: dir, Name: "supervisor", File: "keeper", Args: []string{"keeper", dir}, Version: protocol}
}

// LogDir is where an instance's output is kept.
func LogDir(dir, id string) string { return filepath.Join(dir, "logs", id) }
