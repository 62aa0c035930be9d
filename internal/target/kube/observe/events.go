package observe

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"tutti/internal/text"
)

// eventIndex holds events by the id of their object, so that those of a namesake that is gone never count.
type eventIndex map[types.UID][]*corev1.Event

func indexEvents(events []*corev1.Event) eventIndex {
	index := eventIndex{}
	for _, event := range events {
		index[event.InvolvedObject.UID] = append(index[event.InvolvedObject.UID], event)
	}
	return index
}

// last returns the reason and message of an object's latest event among those that fit, or nothing.
func (index eventIndex) last(object types.UID, fits func(*corev1.Event) bool) (reason, message string) {
	var last *corev1.Event
	for _, event := range index[object] {
		if fits(event) && (last == nil || compareEvents(last, event) < 0) {
			last = event
		}
	}
	if last == nil {
		return "", ""
	}
	return last.Reason, tidy(strings.TrimPrefix(last.Message, "(combined from similar events): "))
}

// message is that of an object's latest event with one of some reasons.
func (index eventIndex) message(object types.UID, reasons ...string) string {
	_, message := index.last(object, withReason(reasons...))
	return message
}

func withReason(reasons ...string) func(*corev1.Event) bool {
	return func(event *corev1.Event) bool { return slices.Contains(reasons, event.Reason) }
}

// compareEvents orders those of one second as they were stored.
func compareEvents(a, b *corev1.Event) int {
	return cmp.Or(timeOf(a).Compare(timeOf(b)), cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), cmp.Compare(a.ResourceVersion, b.ResourceVersion))
}

func timeOf(event *corev1.Event) time.Time {
	if event.Series != nil {
		return event.Series.LastObservedTime.Time
	}
	return cmp.Or(event.LastTimestamp.Time, event.EventTime.Time)
}

// tidy makes a cluster's message, which may quote a program's output, one line that is safe to print.
func tidy(message string) string {
	for _, wrapping := range []string{"rpc error: code = Unknown desc = ", "rpc error: code = NotFound desc = ", "Error response from daemon: "} {
		message = strings.ReplaceAll(message, wrapping, "")
	}
	return text.OneLine(strings.TrimSpace(message))
}

func mentions(message string, phrases ...string) bool {
	message = strings.ToLower(message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
