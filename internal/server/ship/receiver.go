package ship

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"

	"github.com/klauspost/compress/zstd"

	"tutti/internal/stack"
	"tutti/internal/target"
)

// Receiver is the server's side for one command. Several processes may each have one for the same folder.
type Receiver struct {
	store      store
	seedRoot   string
	connection target.Connection
	engine     lazyEngine
	lease      lease
	routes     http.ServeMux
}

// Handler returns a Receiver that keeps trees in dir, fills seeds beneath seedRoot, and loads images into engine. It
// makes both folders, private, when it first needs them.
func Handler(dir, seedRoot string, engine target.Connection) *Receiver {
	r := &Receiver{store: store(dir), seedRoot: seedRoot, connection: engine}
	serve(r, routeMissing, r.missing)
	serve(r, routeLayers, r.locateLayers)
	serve(r, routeFiles, r.receiveFiles)
	serve(r, routeImage, r.receiveImage)
	return r
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.routes.ServeHTTP(w, request)
}

// Close does what the end of the process would: Prune may then remove what no stack uses.
func (r *Receiver) Close() {
	r.lease.end()
	r.engine.close()
}

// HasImage reports whether the server's engine has an image, and keeps one that it has from Prune as Missing does.
func (r *Receiver) HasImage(ctx context.Context, name string) (bool, error) {
	if err := r.prepare(); err != nil {
		return false, err
	}
	unlock, err := r.store.lock(pruneLock, syscall.LOCK_SH)
	if err != nil {
		return false, err
	}
	defer unlock()
	if err := r.lease.add(r.store, imageKey(name)); err != nil {
		return false, err
	}
	return r.hasImage(ctx, name)
}

func (r *Receiver) prepare() error {
	if err := r.store.create(); err != nil {
		return err
	}
	return r.store.noteEngine(r.connection)
}

func serve[Message, Reply any](r *Receiver, route string, handle func(context.Context, Message) (Reply, error)) {
	answer := func(request *http.Request) (any, error) {
		var message Message
		if err := r.prepare(); err != nil {
			return nil, err
		}
		if err := r.readRequest(request.Body, &message); err != nil {
			return nil, err
		}
		// The lock is taken only now, so that a link that hangs holds nobody up.
		unlock, err := r.store.lock(pruneLock, syscall.LOCK_SH)
		if err != nil {
			return nil, err
		}
		defer unlock()
		return handle(request.Context(), message)
	}
	r.routes.HandleFunc("POST "+route, func(w http.ResponseWriter, request *http.Request) {
		reply, err := answer(request)
		if err != nil {
			w.WriteHeader(http.StatusUnprocessableEntity)
			reply = r.explain(err)
		}
		_ = json.NewEncoder(w).Encode(reply) // the sender notices a link that is cut
	})
}

// readRequest decodes the message, and stores the blobs that follow it.
func (r *Receiver) readRequest(body io.Reader, message any) error {
	decompressor, err := zstd.NewReader(body, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window))
	if err != nil {
		return err
	}
	defer decompressor.Close()
	archive := tar.NewReader(decompressor)
	if _, err := archive.Next(); err != nil {
		return err
	}
	if err := json.NewDecoder(io.LimitReader(archive, maxMessage)).Decode(message); err != nil {
		return err
	}
	for buffer := make([]byte, 128<<10); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, decompressor) // or the connection could not be used again
			return err
		} else if err != nil {
			return err
		}
		if err := r.store.receive(header, archive, buffer); err != nil {
			return err
		}
	}
}

func (r *Receiver) explain(err error) refusal {
	if failure, ok := errors.AsType[*stack.Failure](err); ok {
		return refusal{failure.Reason, failure.Next}
	}
	if isFull(err) {
		return refusal{"the server's disk is full: " + err.Error(), freeSpace}
	}
	return refusal{Reason: "on the server: " + err.Error()}
}

// isFull goes by the words, which are all that an engine's error has.
func isFull(err error) bool {
	return strings.Contains(err.Error(), syscall.ENOSPC.Error()) || strings.Contains(err.Error(), syscall.EDQUOT.Error())
}

const freeSpace = "free some space there, as with `docker system prune`, and run the command again, which resumes the transfer"

// missing takes the lease before it looks, so that what it finds stays.
func (r *Receiver) missing(ctx context.Context, query missingQuery) (reply missingReply, _ error) {
	keys := query.Trees
	for _, image := range query.Images {
		keys = append(keys, imageKey(image.Name))
	}
	if err := r.lease.add(r.store, keys...); err != nil {
		return reply, err
	}
	for i, tree := range query.Trees {
		if !r.store.hasTree(tree) {
			reply.Trees = append(reply.Trees, i)
		}
	}
	if len(query.Seeds) > 0 {
		seeds, err := r.openSeeds()
		if err != nil {
			return reply, err
		}
		defer seeds.Close()
		for i, path := range query.Seeds {
			if _, state, err := seeds.find(path); err != nil {
				return reply, err
			} else if state != filled {
				reply.Seeds = append(reply.Seeds, i)
			}
		}
	}
	var err error
	reply.Images, err = r.missingImages(ctx, query.Images)
	return reply, err
}

// makePrivate makes a folder that only its owner can enter, even if it was there with another mode.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o700); err != nil {
		return fmt.Errorf("cannot make a private folder: %w", err)
	}
	return nil
}
