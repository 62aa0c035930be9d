package ship

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

func TestPruneRemovesOnlyWhatNothingNeeds(t *testing.T) {
	server := newServer(t)
	send := func(content string) (*command, string) {
		c, dir := server.command(t), t.TempDir()
		write(t, filepath.Join(dir, "secret"), []byte(content))
		return c, c.sendTree(t, dir)
	}
	expect := func(when, path string, want bool) {
		t.Helper()
		if exists(path) != want {
			t.Errorf("%s: whether it exists is %t", when, !want)
		}
	}
	c, tree := send("one")
	foreign := write(t, filepath.Join(server.dir, treesDir, "notes"), nil)
	c.end()
	server.prune(t)
	expect("before any stack has used it", tree, true)
	server.prune(t, filepath.Join(tree, "secret"))
	expect("while a stack uses a file in it", tree, true)

	unknown := errors.New("the database is locked")
	if err := Prune(t.Context(), server.dir, func(func([]byte)) error { return unknown }); !errors.Is(err, unknown) {
		t.Errorf("got %v", err)
	}
	expect("while its use is unknown", tree, true)

	c, _ = send("one")
	server.prune(t)
	expect("while a command has been told that it is there", tree, true)
	// The command submits its request, and ends, just after the stacks were read.
	must(t, Prune(t.Context(), server.dir, func(func([]byte)) error { c.end(); return nil }))
	expect("when that command has only just ended", tree, true)

	write(t, filepath.Join(server.dir, leasesDir, "of-a-killed-command"), []byte(filepath.Base(tree)))
	server.prune(t)
	expect("once nothing needs it", tree, false)
	expect("a file that is not a tree", foreign, true)
	for _, dir := range []string{blobsDir, objectsDir, manifestsDir, unusedDir, leasesDir} {
		if left := names(t, filepath.Join(server.dir, dir)); len(left) > 0 {
			t.Errorf("%s still has %v", dir, left)
		}
	}

	c, tree = send("two")
	c.end()
	stale, fresh := write(t, store(server.dir).partialPath(blob{Size: 1}), nil), write(t, store(server.dir).partialPath(blob{Size: 2}), nil)
	then := time.Now().Add(-resumeWithin - time.Minute)
	must(t, errors.Join(os.Chtimes(stale, then, then), os.Chtimes(filepath.Join(server.dir, unusedDir, filepath.Base(tree)), then, then)))
	server.prune(t)
	expect("when its request has not come for a day", tree, false)
	expect("a partial blob of yesterday", stale, false)
	expect("a partial blob of today", fresh, true)
}

func TestPruneMakesNoFolder(t *testing.T) {
	server := newServer(t)
	must(t, Prune(t.Context(), server.dir, func(func([]byte)) error { return errors.New("it was asked") }))
	if exists(server.dir) {
		t.Error("the folder exists")
	}
}

func TestAPruneThatWaitsForATransferCanBeEnded(t *testing.T) {
	s := store(t.TempDir())
	must(t, s.create())
	unlock, err := s.lock(pruneLock, syscall.LOCK_SH)
	must(t, err)
	defer unlock()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := Prune(ctx, string(s), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}
