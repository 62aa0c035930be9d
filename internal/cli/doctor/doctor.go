// Package doctor examines the engine, the cluster, the tools and the state. It changes nothing and starts none of
// tutti's processes.
package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/host/proc"
	"tutti/internal/text"
)

// Level says how much a finding matters.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Note is for something that is absent, and that nothing is known to need.
	Note Level = "note"
	// Warning is for what may get in the way, and Problem for what does.
	Warning Level = "warning"
	Problem Level = "problem"
)

// Area is the part of the report that a finding belongs to.
type Area string

// The areas.
const (
	Engine  Area = "engine"
	Cluster Area = "cluster"
	Tools   Area = "tools"
	State   Area = "state"
)

// Finding is one result of a check. All but those that are OK have a hint.
type Finding struct {
	Area    Area   `json:"area"`
	Subject string `json:"subject"`
	Level   Level  `json:"level"`
	Detail  string `json:"detail"`
	Hint    string `json:"cure,omitempty"`
}

// Report is every finding. OK is set if none is a problem.
type Report struct {
	OK       bool      `json:"ok"`
	Findings []Finding `json:"findings"`
}

// Checker holds what the checks know of the user.
type Checker struct {
	Env proc.Env
	// Version is this binary's.
	Version string
	// DockerContext and KubeContext are those that flags name. WantsCluster is set if the user has asked for one.
	DockerContext, KubeContext string
	WantsCluster               bool
	// Timeout bounds each check.
	Timeout time.Duration
}

// Check runs every check.
func (user Checker) Check(ctx context.Context) Report {
	dir, err := home.Locate()
	var state []Finding
	var stored store.Inspection
	if err != nil {
		state = []Finding{{State, "folder", Problem, "there is nowhere to keep tutti's state", "set HOME or " + home.Variable}}
	} else {
		// The stacks say which engines and clusters matter.
		contents := make(chan store.Inspection, 1)
		if state = user.run(ctx, folderCheck(dir), databaseCheck(dir, contents)); len(contents) > 0 {
			stored = <-contents
			state = append(state, user.run(ctx, orphanCheck(dir, stored.Stacks))...)
		}
	}
	stacks := slices.DeleteFunc(slices.Clone(stored.Stacks), func(s store.Stack) bool { return s.Down })
	checks := slices.Concat(user.engineChecks(dir, stacks), user.clusterChecks(stacks), user.toolChecks(stacks))
	if err == nil {
		checks = append(append(checks, user.daemonCheck(dir), user.bootCheck(dir)), stackChecks(dir, stacks, stored.Notes)...)
	}
	findings := slices.Concat(state, user.run(ctx, checks...))
	order := []Area{Engine, Cluster, Tools, State}
	slices.SortStableFunc(findings, func(a, b Finding) int { return slices.Index(order, a.Area) - slices.Index(order, b.Area) })
	return Report{OK: !slices.ContainsFunc(findings, func(f Finding) bool { return f.Level == Problem }), Findings: findings}
}

// check looks at one subject.
type check struct {
	area    Area
	subject string
	look    func(context.Context) []verdict
	// hung is the verdict if look does not return in time. Its detail names what was asked.
	hung verdict
}

type verdict struct {
	level        Level
	detail, hint string
}

func fine(format string, args ...any) []verdict {
	return []verdict{{level: OK, detail: fmt.Sprintf(format, args...)}}
}

// explained makes a verdict of one of tutti's errors, which end in their hint where they know one.
func explained(level Level, err error, otherwise string) []verdict {
	detail, hint, found := strings.Cut(err.Error(), "; ")
	if !found {
		hint = otherwise
	}
	return []verdict{{level, detail, hint}}
}

// run makes checks side by side.
func (user Checker) run(ctx context.Context, checks ...check) []Finding {
	findings := make([][]Finding, len(checks))
	var group sync.WaitGroup
	for i, c := range checks {
		group.Go(func() {
			for _, v := range c.within(ctx, user.Timeout) {
				findings[i] = append(findings[i], Finding{c.area, c.subject, v.level, v.detail, v.hint})
			}
		})
	}
	group.Wait()
	return slices.Concat(findings...)
}

// within leaves behind a look that heeds no context, such as one at a disk that hangs.
func (c check) within(ctx context.Context, limit time.Duration) []verdict {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	done := make(chan []verdict, 1)
	go func() { done <- c.look(ctx) }()
	select {
	case verdicts := <-done:
		if ctx.Err() == nil {
			return verdicts
		}
	case <-ctx.Done():
		select { // for it to end the programs that it has started
		case <-done:
		case <-time.After(time.Second):
		}
	}
	return []verdict{{c.hung.level, c.hung.detail + " did not answer in " + text.Duration(limit), c.hung.hint}}
}

// usedBy words who needs something, for the end of a sentence.
func usedBy(stacks []string) string {
	if len(stacks) == 0 {
		return ""
	}
	return " (used by " + text.List(stacks) + ")"
}

// versionIn finds the first version number in a text, and reports whether it is before major.minor.
func versionIn(s string, major, minor int) (version string, older bool) {
	match := regexp.MustCompile(`(\d+)\.(\d+)(\.\d+)?`).FindStringSubmatch(s)
	if match == nil {
		return "", false
	}
	first, _ := strconv.Atoi(match[1]) // too large a number is not older
	second, _ := strconv.Atoi(match[2])
	return match[0], first < major || first == major && second < minor
}
