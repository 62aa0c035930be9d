package store

import (
	"regexp"
	"slices"
	"testing"

	"tutti/internal/stack"
)

func TestDefinitionsAreWhatAStackMayStillRun(t *testing.T) {
	s := open(t, t.TempDir())
	specs := func(image string) map[string]*stack.Service {
		return map[string]*stack.Service{"web": {Image: "image-" + image}}
	}
	must(t, s.Update(func(tx *Tx) {
		tx.PutStack(Stack{ID: "up", OneOffs: specs("one-off"), DownAt: 1, ReleasedAt: 1})
		tx.PutRecord("up", "web", stack.Record{Spec: specs("record")["web"]})
		tx.AddRevision("up", stack.Revision{Number: 1}, specs("released"), 0)
		tx.AddRevision("up", stack.Revision{Number: 2}, specs("revision"), 0)
		tx.PutNote("up", "provision/db", specs("provider"))
		tx.PutNote("up", "failed-log/web", specs("logged"))
		tx.BeginOperation("up", stack.Operation{ID: "1"}, specs("finished"))
		tx.EndOperation(stack.Operation{ID: "1"})
		tx.BeginOperation("up", stack.Operation{ID: "2"}, specs("requested"))

		tx.PutStack(Stack{ID: "down", Down: true, DownAt: 1})
		tx.AddRevision("down", stack.Revision{Number: 1}, specs("down"), 0)
		tx.PutStack(Stack{ID: "gone", Down: true, DownAt: 1, ReleasedAt: 1, OneOffs: specs("gone")})
		tx.AddRevision("gone", stack.Revision{Number: 1}, specs("gone"), 0)
	}))
	var images []string
	must(t, s.EachDefinition(func(json []byte) {
		images = append(images, regexp.MustCompile(`image-[\w-]+`).FindAllString(string(json), -1)...)
	}))
	slices.Sort(images)
	equal(t, images, []string{"image-down", "image-one-off", "image-provider", "image-record", "image-requested", "image-revision"})
}
