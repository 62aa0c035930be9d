package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"

	"tutti/internal/host/background"
	"tutti/internal/plan"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// progress shows an operation's tasks: as a live tree on a terminal, and as plain lines elsewhere.
type progress struct {
	console *console
	mode    string
	// hide leaves tasks out.
	hide func(stack.Task) bool
	// printsBuilds sends the plain lines of builders to standard output, where Compose's scripts look for them.
	printsBuilds bool
	// printHook, if set, takes the output of hooks in place of the plain lines.
	printHook func(service, line string)

	mu          sync.Mutex
	tasks       map[int]stack.Task
	stopDrawing func()
}

const spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"

const frameTime = 80 * time.Millisecond

func (a *app) startProgress(hide func(stack.Task) bool) *progress {
	p := &progress{console: a.console, mode: a.globals.progress, hide: hide, tasks: map[int]stack.Task{}}
	p.stopDrawing = alongside(context.Background(), func(ctx context.Context) {
		for p.console.live && background.Sleep(ctx, frameTime) == nil {
			_, rows := p.console.size()
			p.console.show(p.tree(rows - 2))
		}
	})
	return p
}

// update takes the tasks that have changed; with fresh, all that there are.
func (p *progress) update(tasks []stack.Task, fresh bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fresh {
		clear(p.tasks)
	}
	for _, task := range tasks {
		before, seen := p.tasks[task.ID]
		if p.hide != nil && p.hide(task) && task.Outcome != stack.OutcomeFailed {
			continue
		}
		p.tasks[task.ID] = task
		var printed []string
		if p.printHook != nil {
			printed = lastOf(task.HookLog, task.HookLogged-before.HookLogged)
		}
		for _, line := range printed {
			p.printHook(task.Service, line)
		}
		switch {
		case p.console.live, p.mode == "quiet":
		case p.mode == "json":
			line, _ := json.Marshal(task) // plain data always marshals
			_ = p.console.write(p.console.status, append(line, '\n'))
		default:
			if !seen && task.Step != "" && task.Code != string(plan.Absent) {
				p.console.statusf("%s: %s", task.Name, text.Escape(task.Step))
			}
			for _, line := range lastOf(task.Log, task.Logged-before.Logged) {
				if slices.Contains(printed, line) {
					continue
				}
				stream := p.console.status
				if task.Builds && p.printsBuilds {
					stream = os.Stdout
				}
				_ = p.console.write(stream, []byte(task.Name+": "+text.Escape(line)+"\n")) // the work matters more than its log
			}
		}
	}
}

// lastOf takes a negative n too: a new daemon may know of fewer lines than were shown.
func lastOf(lines []string, n int) []string { return lines[len(lines)-min(max(n, 0), len(lines)):] }

// finish leaves the whole tree on the screen.
func (p *progress) finish() {
	p.stopDrawing()
	if p.console.live {
		p.console.settle(p.tree(1 << 30))
	}
}

type branch struct {
	stack.Task
	// stem draws its place in the tree.
	stem string
}

// branches lists the tasks depth first, each service beneath what it waits for.
func (p *progress) branches() []branch {
	const deepest = 8
	children := map[int][]stack.Task{}
	for _, id := range slices.Sorted(maps.Keys(p.tasks)) {
		task := p.tasks[id]
		if _, shown := p.tasks[task.Parent]; !shown {
			task.Parent = 0
		}
		children[task.Parent] = append(children[task.Parent], task)
	}
	var all []branch
	var walk func(parent, depth int, indent string)
	walk = func(parent, depth int, indent string) {
		for i, task := range children[parent] {
			fork, below := "├ ", "│ "
			switch {
			case depth == 0:
				fork, below = "", ""
			case i == len(children[parent])-1:
				fork, below = "└ ", "  "
			}
			if depth >= deepest {
				below = ""
			}
			all = append(all, branch{task, indent + fork})
			walk(task.ID, depth+1, indent+below)
		}
	}
	walk(0, 0, "")
	return all
}

// tree draws at most so many lines. Where they do not all fit, what is done gives way first.
func (p *progress) tree(height int) [][]span {
	p.mu.Lock()
	defer p.mu.Unlock()
	branches := p.branches()
	total, done := len(branches), 0
	if total > height {
		branches = slices.DeleteFunc(branches, func(b branch) bool { return b.Outcome == stack.OutcomeSucceeded })
		done = total - len(branches)
		slices.SortStableFunc(branches, func(a, b branch) int { return urgency(a.Outcome) - urgency(b.Outcome) })
		branches = branches[:max(0, min(len(branches), height-1))]
		for i := range branches {
			branches[i].stem = ""
		}
	}
	width := 0
	for _, b := range branches {
		width = max(width, runewidth.StringWidth(b.stem+b.Name))
	}
	var lines [][]span
	for _, b := range branches {
		lines = append(lines, b.draw(width))
	}
	if total > len(branches) {
		lines = append(lines, []span{{dim, fmt.Sprintf("  %d of %d done", done, total)}})
	}
	return lines
}

func urgency(outcome stack.Outcome) int {
	return slices.Index([]stack.Outcome{stack.OutcomeFailed, stack.OutcomeRunning, stack.OutcomePending, stack.OutcomeSkipped}, outcome)
}

func (b branch) draw(nameWidth int) []span {
	mark, detail, end := span{dim, "·"}, span{dim, text.Escape(b.Detail)}, b.Ended
	switch b.Outcome {
	case stack.OutcomeRunning:
		frames := []rune(spinner)
		mark, detail.colour, end = span{cyan, string(frames[time.Now().UnixNano()/int64(frameTime)%int64(len(frames))])}, plain, time.Now()
	case stack.OutcomeSucceeded:
		mark, detail.colour = span{green, "✓"}, plain
	case stack.OutcomeFailed:
		mark, detail.colour = span{red, "✗"}, red
	}
	took := ""
	if elapsed := end.Sub(b.Began); !b.Began.IsZero() && elapsed >= 50*time.Millisecond && b.Outcome != stack.OutcomeSkipped {
		took = text.Duration(elapsed)
	}
	padding := strings.Repeat(" ", nameWidth-runewidth.StringWidth(b.stem+b.Name))
	line := []span{mark, {dim, " " + b.stem}, {plain, b.Name + padding}, {dim, fmt.Sprintf(" %5s  ", took)}, detail}
	if b.Reason != "" && b.Action != string(plan.Create) {
		line = append(line, span{dim, "  (" + text.Escape(b.Reason) + ")"})
	}
	return line
}
