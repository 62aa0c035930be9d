package composefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/paths"
	"go.yaml.in/yaml/v4"

	"tutti/internal/text"
)

const stdinPath = "-"

// source is the decoded text of a file.
type source struct {
	// path is the file's within the project, and file where it was read from.
	path, file string
	text       string
	// answers is set on a file of an app's answers, whose lines may hold secrets.
	answers bool
	// documents is set once the text has been parsed as YAML.
	documents []*document
	// order counts the files as they are read, from 1.
	order int
}

// read returns a file's text. The caller says which file it was, and why it was wanted.
func (r *reader) read(path string) (*source, error) {
	if s, ok := r.sources[path]; ok {
		return s, nil
	}
	r.options.Inputs.add(path)
	var data []byte
	file, err := r.options.sandbox.onDisk(path)
	switch {
	case errors.Is(err, errLoneFile):
		return nil, fmt.Errorf("%w (%w)", errMissing, err)
	case err != nil:
	case path != stdinPath:
		data, err = readFile(r.ctx, file)
	case r.options.Stdin != nil:
		data, err = readBounded(r.ctx, func() (io.ReadCloser, error) { return io.NopCloser(r.options.Stdin), nil })
	}
	if err != nil {
		return nil, plainFileError(err)
	}
	r.sources[path] = &source{path: path, file: file, text: decodeText(data), order: len(r.sources) + 1}
	return r.sources[path], nil
}

// drained keeps what came out of pipes, such as `--env-file <(decrypt)`: a command reads its files more than
// once, and a pipe has nothing the second time.
var drained sync.Map

func readFile(ctx context.Context, path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, errors.New("it is a folder; name a file")
	}
	if data, ok := drained.Load(path); ok {
		return data.([]byte), nil
	}
	data, err := readBounded(ctx, func() (io.ReadCloser, error) { return os.Open(path) })
	if err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		drained.Store(path, data)
	}
	return data, err
}

// readBounded gives up, when ctx ends, on an open or a read that waits for a terminal or a pipe's writer.
func readBounded(ctx context.Context, open func() (io.ReadCloser, error)) ([]byte, error) {
	var data []byte
	done := make(chan error, 1)
	go func() {
		from, err := open()
		if err == nil {
			defer from.Close()
			data, err = io.ReadAll(io.LimitReader(from, MaxFileSize+1))
		}
		done <- err
	}()
	select {
	case err := <-done:
		if len(data) > MaxFileSize {
			return nil, fmt.Errorf("the file is larger than %d MiB; split it", MaxFileSize>>20)
		}
		return data, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

var errMissing = errors.New("no such file; create it, or correct the path")

// plainFileError drops the system call and the path from an error, and adds the hint.
func plainFileError(err error) error {
	var pathError *fs.PathError
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errMissing
	case errors.Is(err, fs.ErrPermission):
		return errors.New("permission denied; make it readable for this user")
	case errors.As(err, &pathError):
		return pathError.Err
	}
	return err
}

// unreadable reports a file with the place that named it. One from the command line or discovery has none.
func (r *reader) unreadable(where origins, at path, file string, err error) error {
	if r.ctx.Err() != nil {
		return r.ctx.Err()
	}
	return where.errorf(at, "%s: %v", r.options.sandbox.shown(file), err)
}

// shortPath shows a path from the working folder where that is shorter. The root is the daemon's, and no user's.
func shortPath(path string) string {
	if path == stdinPath {
		return "(stdin)"
	}
	if cwd, err := os.Getwd(); err == nil && cwd != "/" {
		if relative, err := filepath.Rel(cwd, path); err == nil && len(relative) < len(path) {
			path = relative
		}
	}
	return text.Escape(path)
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// userPath is absolute for a path that may start with ~.
func userPath(dir, written string) string { return absolute(dir, paths.ExpandUser(written)) }

func (s *source) position(line int) string { return fmt.Sprintf("%s:%d", shortPath(s.file), line) }

func (s *source) line(number int) string {
	for line := range strings.Lines(s.text) {
		if number--; number == 0 {
			return line
		}
	}
	return ""
}

// errorf reports an error that leaves nothing more of the file to check.
func (s *source) errorf(line int, format string, args ...any) error {
	return &fault{source: s, line: line, problem: oneLinef(format, args...)}
}

// errorAt reports a node, without which the rest can still be checked.
func (s *source) errorAt(node *yaml.Node, format string, args ...any) error {
	return &fault{source: s, line: node.Line, problem: oneLinef(format, args...), culprit: node}
}

// oneLinef formats a message that quotes the user's text, which may be of any length and hold anything.
func oneLinef(format string, args ...any) string {
	const half = 400
	message := fmt.Sprintf(format, args...)
	if len(message) > 2*half {
		message = strings.ToValidUTF8(message[:half]+"…"+message[len(message)-half:], "")
	}
	return text.Escape(message)
}
