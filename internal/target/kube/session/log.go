package session

import (
	"bytes"
	"context"
	"errors"
	"hash"
	"hash/fnv"
	"io"
	"net/url"
	"strconv"
	"sync"
	"time"

	"tutti/internal/host/background"
	"tutti/internal/target/kube/cluster"
)

// openLog opens a container's log from its start.
type openLog func(ctx context.Context, follow bool) (io.ReadCloser, error)

func (c container) log(ctx context.Context, follow bool) (io.ReadCloser, error) {
	return c.client.Stream(ctx, c.client.Path(cluster.Pods, c.pod)+"/log", url.Values{"container": {c.spec.Name}, "follow": {strconv.FormatBool(follow)}})
}

// logCopy shows a log once, however often that has to be opened.
type logCopy struct {
	open  openLog
	out   io.Writer
	shown int64
	sum   hash.Hash64
}

var errRotated = errors.New("the node has rotated the log")

func newLogCopy(open openLog, out io.Writer) *logCopy {
	return &logCopy{open: open, out: out, sum: fnv.New64a()}
}

// resume shows what follows all that has been shown.
func (l *logCopy) resume(ctx context.Context, follow bool) error {
	body, err := l.open(ctx, follow)
	if err != nil {
		return err
	}
	defer body.Close()
	skipped := fnv.New64a()
	if _, err := io.CopyN(skipped, body, l.shown); err != nil && !errors.Is(err, io.EOF) {
		return err
	} else if skipped.Sum64() != l.sum.Sum64() {
		return errRotated
	}
	n, err := io.Copy(io.MultiWriter(l.out, l.sum), body)
	l.shown += n
	return err
}

// lagTime is how far apart a log and an attachment may be in showing the same line.
const lagTime = 100 * time.Millisecond

// latecomer shows an attached terminal's output, after what the program printed before anyone could attach. The log
// has that, but only in whole lines and without carriage returns.
type latecomer struct {
	// fetch returns the log so far.
	fetch func() []byte
	out   io.Writer

	mu sync.Mutex
	// shown is how much of the log has been, and live what the attachment has shown of a line that the log lacks yet.
	shown int
	live  []byte
	// joined is set once the attachment has been found in the log.
	joined bool
}

func (l *latecomer) Write(data []byte) (int, error) {
	const longestLine = 4 << 10
	l.mu.Lock()
	defer l.mu.Unlock()
	if end := bytes.LastIndexByte(data, '\n'); !l.joined && end >= 0 {
		l.join(append(bytes.Clone(l.live), data[:end+1]...))
	} else if !l.joined {
		l.live = append(l.live, data...)
		l.joined = len(l.live) > longestLine // a program that draws the screen itself
	}
	return l.out.Write(data)
}

// join shows what the log has before the first whole lines of the attachment.
func (l *latecomer) join(lines []byte) {
	l.joined, lines = true, asLogged(lines)
	for range 3 {
		if earlier, _, found := bytes.Cut(l.unseen(l.fetch()), lines); found {
			l.insert(earlier)
			return
		}
		time.Sleep(lagTime)
	}
}

func asLogged(output []byte) []byte { return bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n")) }

func asShown(log []byte) []byte { return bytes.ReplaceAll(log, []byte("\n"), []byte("\r\n")) }

func (l *latecomer) unseen(log []byte) []byte {
	log = asLogged(log)
	return log[min(l.shown, len(log)):]
}

// insert puts earlier output before the line that has been begun.
func (l *latecomer) insert(earlier []byte) {
	if len(earlier) == 0 {
		return
	}
	var redrawn []byte
	if l.shown += len(earlier); len(l.live) > 0 {
		redrawn = []byte("\r\x1b[K")
	}
	redrawn = append(append(redrawn, asShown(earlier)...), l.live...)
	_, _ = l.out.Write(redrawn) // the attachment's own next write fails too
}

// catchUp shows the log's lines, unless the attachment turns out to have one. It reports whether that has been silent.
func (l *latecomer) catchUp(ctx context.Context) (silent bool) {
	log := l.fetch()
	if background.Sleep(ctx, lagTime) != nil {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.joined {
		l.insert(wholeLines(l.unseen(log)))
	}
	return !l.joined && len(l.live) == 0
}

func wholeLines(log []byte) []byte { return log[:bytes.LastIndexByte(log, '\n')+1] }

func (l *latecomer) isSilent() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.joined && len(l.live) == 0
}

// finish shows the rest, after the program's end.
func (l *latecomer) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.joined {
		l.insert(bytes.TrimSuffix(l.unseen(l.fetch()), l.live))
	}
}
