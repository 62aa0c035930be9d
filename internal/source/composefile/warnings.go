package composefile

import (
	"io"
	"sync"

	"github.com/sirupsen/logrus"

	"tutti/internal/text"
)

// warnings lists each distinct warning once, with the first place that drew it.
type warnings struct {
	list []string
	seen map[string]bool
	// place, when set, says where compose-go is reading.
	place func() string
}

func (w *warnings) add(message string) {
	if w.seen[message] {
		return
	}
	w.seen[message] = true
	message = text.Escape(message)
	if w.place != nil {
		message = w.place() + ": " + message
	}
	w.list = append(w.list, message)
}

// at gives a place to the warnings that come until the returned function is called.
func (w *warnings) at(place func() string) (done func()) {
	w.place = place
	return func() { w.place = nil }
}

func (*warnings) Levels() []logrus.Level { return []logrus.Level{logrus.ErrorLevel, logrus.WarnLevel} }

func (w *warnings) Fire(entry *logrus.Entry) error {
	w.add(entry.Message)
	return nil
}

// loggerLock makes loads take turns, since compose-go warns through the process's one logger.
var loggerLock sync.Mutex

// collectWarnings diverts compose-go's log into r until the returned function is called.
func (r *reader) collectWarnings() (restore func()) {
	loggerLock.Lock()
	logger, hooks := logrus.StandardLogger(), logrus.LevelHooks{}
	hooks.Add(&r.warnings)
	out, level, previous := logger.Out, logger.GetLevel(), logger.ReplaceHooks(hooks)
	logger.SetOutput(io.Discard)
	logger.SetLevel(logrus.WarnLevel)
	return func() {
		logger.ReplaceHooks(previous)
		logger.SetOutput(out)
		logger.SetLevel(level)
		loggerLock.Unlock()
	}
}
