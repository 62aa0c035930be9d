package core

import (
	"maps"
	"slices"
	"sync"
	"time"

	"tutti/internal/stack"
)

// Tally counts the operations of one kind and outcome that this daemon has seen to their end.
type Tally struct {
	Kind    string
	Outcome stack.Outcome
	Count   int
	Took    time.Duration
}

type tally struct {
	mu   sync.Mutex
	rows map[string]Tally
}

func (t *tally) count(ended stack.Operation) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.rows == nil {
		t.rows = map[string]Tally{}
	}
	key := ended.Kind + " " + string(ended.Outcome)
	t.rows[key] = Tally{ended.Kind, ended.Outcome, t.rows[key].Count + 1, t.rows[key].Took + ended.Ended.Sub(ended.Began)}
}

// Tallies are sorted by kind and outcome.
func (m *Manager) Tallies() (rows []Tally) {
	m.tally.mu.Lock()
	defer m.tally.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(m.tally.rows)) {
		rows = append(rows, m.tally.rows[key])
	}
	return rows
}
