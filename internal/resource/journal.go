package resource

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"tutti/internal/host/proc"
	"tutti/internal/secret"
	"tutti/internal/stack"
	"tutti/internal/text"
)

const (
	keptLines   = 200
	longestLine = 4 << 10
	// holdBack delays each line, because a provider tends to mention a credential just before it reports it.
	holdBack = 250 * time.Millisecond
)

// Journal is the log of one run of a provider. It shows each line with the credentials hidden that are known by then.
type Journal struct {
	progress func(line string)

	mu      sync.Mutex
	secrets secret.Values
	lines   []entry
	unshown int
	timer   *time.Timer
}

type entry struct {
	text string
	at   time.Time
}

// NewJournal returns a journal that knows the credentials among a provider's variables and options.
func NewJournal(service *stack.Service, env proc.Env, progress func(line string)) *Journal {
	j := &Journal{progress: progress}
	for _, variable := range env {
		key, value, _ := strings.Cut(variable, "=")
		if key != "PWD" {
			j.secrets = j.secrets.With(key, value)
		}
	}
	for key, value := range service.Variables() {
		j.secrets = j.secrets.With(key, stack.Value(value))
	}
	j.learnJSON("", json.RawMessage(service.Provider.Options))
	return j
}

// Learn takes note of the credentials among outputs.
func (j *Journal) Learn(provider *stack.Provider, outputs map[string]string) {
	for key, value := range outputs {
		if markedSecret(provider, key) {
			key = "secret"
		}
		j.learn(key, value)
		if strings.HasPrefix(value, "{") || strings.HasPrefix(value, "[") {
			j.learnJSON(key, json.RawMessage(value))
		}
	}
}

func (j *Journal) learn(key, value string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.secrets = j.secrets.With(key, value)
}

// learnJSON goes through a value's strings. All that is beneath a credential's name is one too.
func (j *Journal) learnJSON(key string, value json.RawMessage) {
	var (
		object map[string]json.RawMessage
		list   []json.RawMessage
	)
	switch {
	case json.Unmarshal(value, &object) == nil:
		for inner, value := range object {
			if secret.Named(key) {
				inner = key
			}
			j.learnJSON(inner, value)
		}
	case json.Unmarshal(value, &list) == nil:
		for _, value := range list {
			j.learnJSON(key, value)
		}
	default:
		j.learn(key, outputText(value))
	}
}

// Hide makes a provider's words safe to show.
func (j *Journal) Hide(s string) string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.hide(s)
}

func (j *Journal) hide(s string) string { return text.Printable(j.secrets.Hide(text.Uncoloured(s))) }

// Add adds a line.
func (j *Journal) Add(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.lines = append(j.lines[max(0, len(j.lines)-keptLines+1):], entry{strings.Clone(line[:min(len(line), longestLine)]), time.Now()})
	if j.unshown = min(j.unshown+1, len(j.lines)); j.timer == nil {
		j.timer = time.AfterFunc(holdBack, j.showDue)
	}
}

func (j *Journal) showDue() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.showUntil(time.Now().Add(-holdBack)); j.unshown > 0 {
		j.timer.Reset(holdBack / 4)
	} else {
		j.timer = nil
	}
}

func (j *Journal) showUntil(moment time.Time) {
	for ; j.unshown > 0 && !j.lines[len(j.lines)-j.unshown].at.After(moment); j.unshown-- {
		j.progress(j.hide(j.lines[len(j.lines)-j.unshown].text))
	}
}

// Close shows what is left, and returns the last lines, hidden with all that is known now.
func (j *Journal) Close() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.showUntil(time.Now())
	lines := make([]string, len(j.lines))
	for i, line := range j.lines {
		lines[i] = j.hide(line.text)
	}
	return lines
}

// addResult ends the log with the outputs.
func (j *Journal) addResult(provider *stack.Provider, outputs map[string]string) {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(outputs)) {
		value := outputs[key]
		if secret.Named(key) || markedSecret(provider, key) {
			value = stack.Hidden
		}
		pairs = append(pairs, key+"="+value)
	}
	j.Add("result: " + cmp.Or(strings.Join(pairs, " "), "no outputs"))
}
