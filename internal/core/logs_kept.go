package core

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"tutti/internal/stack"
)

// A rollback removes the instance that failed, and with it the log that says why. So its end is kept, one for each service.
const (
	keptLogPrefix = "failed-log/"
	keptLogLines  = 500
	keptLogBytes  = 256 << 10
)

// keptLog is stored, and only gains fields.
type keptLog struct {
	Revision int             `json:"revision"`
	ID       string          `json:"id"`
	Index    int             `json:"index"`
	Lines    []stack.LogLine `json:"lines"`
}

func (c *controller) keepFailedLogs(ctx context.Context, revision int, causes []stack.Failure) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	for _, cause := range causes {
		instance, ok := c.culprit(cause.Service, &cause)
		if !ok || revision < c.obsoleteBefore() {
			continue
		}
		kept, size := keptLog{Revision: revision, ID: instance.ID, Index: instance.Index}, 0
		// The failure stands without its log.
		_ = c.target.Logs(ctx, instance, stack.LogRange{Tail: new(keptLogLines)}, func(line stack.LogLine) error {
			line.Data = slices.Clone(line.Data)
			for kept.Lines, size = append(kept.Lines, line), size+len(line.Data); size > keptLogBytes || len(kept.Lines) > keptLogLines; kept.Lines = kept.Lines[1:] {
				size -= len(kept.Lines[0].Data)
			}
			return nil
		})
		if err := c.manager.store.Notes(c.id).Save(keptLogPrefix+cause.Service, kept); err != nil {
			slog.Warn("cannot keep the log of an instance that failed", "instance", instance.Name, "error", err)
		}
	}
}

// obsoleteBefore is the revision before which failures no longer matter: the stack has been down since, or has
// got past them by other means than going back.
func (c *controller) obsoleteBefore() int {
	header, revisions := c.header(), c.allRevisions()
	if header.Down {
		return latest(revisions).Number + 1
	}
	for _, revision := range revisions {
		if revision.Outcome == stack.OutcomeSucceeded && revision.RollbackOf == 0 {
			return max(revision.Number, header.DownAt+1)
		}
	}
	return header.DownAt + 1
}

// keptLogs returns the ones that still matter, by service, and deletes the others.
func (c *controller) keptLogs() map[string]keptLog {
	notes, from, logs := c.manager.store.Notes(c.id), c.obsoleteBefore(), map[string]keptLog{}
	stored, _ := notes.Load(keptLogPrefix) // a store that cannot be read is each command's to report
	for service, data := range stored {
		var kept keptLog
		if json.Unmarshal(data, &kept) == nil && kept.Revision >= from {
			logs[service] = kept
		} else if err := notes.Delete(keptLogPrefix + service); err != nil {
			slog.Warn("cannot delete a kept log", "service", service, "error", err)
		}
	}
	return logs
}

// failedLogs selects from the logs of the failed instances that are gone, each between two notes.
func (c *controller) failedLogs(query LogQuery) (all []stack.LogLine) {
	logs := c.keptLogs()
	for _, service := range slices.Sorted(maps.Keys(logs)) {
		kept := logs[service]
		if _, present := c.view.Get(kept.ID); present || len(query.Services) > 0 && !slices.Contains(query.Services, service) || query.Index > 0 && query.Index != kept.Index {
			continue
		}
		lines := slices.DeleteFunc(kept.Lines, func(line stack.LogLine) bool {
			return line.Time.Before(query.Since) || !query.Until.IsZero() && line.Time.After(query.Until)
		})
		if query.Tail != nil {
			lines = lines[max(0, len(lines)-*query.Tail):]
		}
		if len(lines) == 0 {
			continue
		}
		note := func(beside stack.LogLine, format string) stack.LogLine {
			beside.Note, beside.Stderr, beside.Data = true, false, fmt.Appendf(nil, format, kept.Revision)
			return beside
		}
		all = append(all, note(lines[0], "wrote this in revision %d, which failed:\n"))
		all = append(append(all, lines...), note(lines[len(lines)-1], "the log of revision %d ends here\n"))
	}
	return all
}
