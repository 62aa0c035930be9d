package gateway

import (
	"io"
	"log"
	"os"
	"time"
)

const (
	// logBudget is the most that is logged in a day, whatever callers provoke.
	logBudget = 256 << 10
	logPeriod = 24 * time.Hour
)

// errorLog takes what goes wrong in the gateway itself, and nothing that it relays.
var errorLog = log.New(&boundedLog{to: os.Stderr}, "", log.LstdFlags)

// unlogged takes what net/http and httputil say of single requests, which their records tell.
var unlogged = log.New(io.Discard, "", 0)

// boundedLog drops lines beyond its budget. Its log.Logger keeps calls from overlapping.
type boundedLog struct {
	to    io.Writer
	since time.Time
	spent int
}

func (l *boundedLog) Write(line []byte) (int, error) {
	if time.Since(l.since) >= logPeriod {
		l.since, l.spent = time.Now(), 0
	}
	before := l.spent
	if l.spent += len(line); l.spent <= logBudget {
		return l.to.Write(line)
	}
	if before <= logBudget {
		_, _ = io.WriteString(l.to, "further lines are left out for up to a day\n") // there is nowhere else to say it
	}
	return len(line), nil
}
