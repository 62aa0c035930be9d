package server

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"tutti/internal/host/background"
	"tutti/internal/host/home"
	"tutti/internal/stack"
)

// Turn is one command's work on a stack, from before its transfers until it has seen its operation end.
type Turn struct {
	// Operation is the id that the request will have.
	Operation string `json:"operation"`
	Stack     string `json:"stack"`
	// Who describes the command to those that wait for it.
	Who string `json:"who"`
	// Exclusive is set for a deploy, of which a stack has one at a time. Wait is set once the user knows of the wait.
	Exclusive bool `json:"exclusive,omitempty"`
	Wait      bool `json:"wait,omitempty"`
	// Projects get their folders, and Builds are asked about as by Built.
	Projects []stack.Project `json:"projects,omitempty"`
	Builds   []string        `json:"builds,omitempty"`
}

// Admission answers a Turn.
type Admission struct {
	// Ahead is the Who of the deploy that has to end first. The turn has then not begun.
	Ahead string `json:"ahead,omitempty"`
	// SetUp is false until the first `up` has prepared the server.
	SetUp bool              `json:"set_up"`
	Built map[string]string `json:"built,omitempty"`
	// Owners holds those of the turn's Projects, so that another project's files need not be sent to be refused.
	Owners map[string]*stack.Checkout `json:"owners,omitempty"`
}

// Begin takes a turn. It lasts until End, or the end of the link.
func (l *Link) Begin(ctx context.Context, turn Turn) (admission Admission, err error) {
	return admission, l.call(ctx, "/turns", turn, &admission)
}

// End gives a turn up, and says that its operation's end need not be told again.
func (l *Link) End(ctx context.Context, operation string) error {
	return l.call(ctx, "/turns/end", operation, nil)
}

// Unseen is an operation whose command was cut off.
type Unseen struct {
	stack.Operation
	Who string `json:"who"`
}

// Over is false also for an operation that a daemon has left for the next to finish, which has no error yet.
func (u Unseen) Over() bool {
	return u.Outcome.Final() && (u.Outcome != stack.OutcomeInterrupted || u.Error != "")
}

// abandonTurns leaves their marks, for the next command to tell of.
func (a *Agent) abandonTurns() {
	for _, end := range a.turns.Range {
		end.(func())()
	}
}

func (a *Agent) addProjectRoutes(mux *http.ServeMux) {
	type none = background.None
	mux.Handle("POST /turns", background.Handle(func(r *http.Request, turn Turn) (Admission, error) {
		admission, err := a.begin(r.Context(), turn)
		return admission, a.home().Explain(err)
	}))
	mux.Handle("POST /turns/end", background.Handle(func(_ *http.Request, operation string) (none, error) {
		if end, found := a.turns.LoadAndDelete(operation); found {
			a.dropMark(operation)
			end.(func())()
		}
		return none{}, nil
	}))
	mux.Handle("POST /builds/find", background.Handle(func(r *http.Request, keys []string) (map[string]string, error) {
		return a.built(r.Context(), keys, a.KeepImage)
	}))
	mux.Handle("POST /builds", background.Handle(func(r *http.Request, built map[string]string) (none, error) {
		return none{}, a.home().Explain(a.noteBuilt(r.Context(), built))
	}))
	mux.Handle("POST /setup", background.Handle(func(r *http.Request, _ none) (Boot, error) { return a.setUp(r.Context()) }))
}

func (a *Agent) begin(ctx context.Context, turn Turn) (admission Admission, err error) {
	var held []*os.File
	end := func() {
		for _, file := range held {
			file.Close()
		}
	}
	defer func() {
		if err != nil || admission.Ahead != "" {
			end()
		}
	}()
	if turn.Exclusive {
		lock, err := a.hold(ctx, a.path("deploys", turn.Stack), turn.Who, turn.Wait)
		if errors.Is(err, unix.EWOULDBLOCK) {
			who, _ := os.ReadFile(a.path("deploys", turn.Stack)) // it may be about to write that
			return Admission{Ahead: "a deploy" + string(who)}, nil
		} else if err != nil {
			return admission, err
		}
		held = append(held, lock)
	}
	// Without the mark only a later message is lost, and a full disk must not stand in the way of `down`.
	if mark, err := a.hold(ctx, a.path("unseen", turn.Operation), turn.Who, true); err == nil {
		held = append(held, mark)
	}
	admission.Owners = map[string]*stack.Checkout{}
	for _, project := range turn.Projects {
		if _, err := os.Stat(project.Dir); err == nil { // or it has never been deployed
			admission.Owners[project.Name] = a.OwnerOf(ctx, project.Name)
		}
		if err := makeFolder(project); err != nil {
			return admission, err
		}
	}
	if admission.Built, err = a.built(ctx, turn.Builds, a.KeepImage); err == nil {
		a.turns.Store(turn.Operation, end)
	}
	admission.SetUp = a.home().IsServer()
	return admission, err
}

// path is that of one of the agents' own files.
func (a *Agent) path(kind, name string) string {
	return filepath.Join(a.home().Server(), kind, filepath.Base(name))
}

// hold locks a file, and writes its holder into it. The system lets go of it however the agent ends.
func (a *Agent) hold(ctx context.Context, path, who string, wait bool) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		if err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); !wait || !errors.Is(err, unix.EWOULDBLOCK) {
			break
		} else if err = background.Sleep(ctx, 50*time.Millisecond); err != nil {
			break
		}
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if file.Truncate(0) == nil {
		_, _ = file.WriteString(" by " + who) // the lock holds without it
	}
	return file, nil
}

func (a *Agent) dropMark(operation string) {
	_ = os.Remove(a.path("unseen", operation)) // one that stays is told once more
}

// unseen finds the operations whose marks no agent holds any more.
func (a *Agent) unseen(ctx context.Context) (found []Unseen) {
	marks, _ := os.ReadDir(filepath.Dir(a.path("unseen", "any"))) // there is seldom any
	for _, mark := range marks {
		path := a.path("unseen", mark.Name())
		who, err := os.ReadFile(path)
		if err != nil || len(who) == 0 || home.Lease(path).Held() {
			continue
		}
		switch operation, err := a.Daemon.Operation(ctx, mark.Name()); {
		case err != nil: // the command itself reports the daemon
		case operation == nil: // it was cut off before its request, and has changed nothing
			a.dropMark(mark.Name())
		default:
			operation.Tasks = nil
			found = append(found, Unseen{*operation, strings.TrimPrefix(string(who), " by ")})
		}
	}
	return found
}

// makeFolder gives a project's folder a stand-in for each of its files. By them the daemon tells the services of another
// file from those that have left this one.
func makeFolder(project stack.Project) error {
	if err := os.MkdirAll(project.Dir, 0o700); err != nil {
		return err
	}
	for _, file := range project.Files {
		if _, err := os.Stat(file); err != nil && filepath.IsAbs(file) {
			if err := home.ReplaceFile(file, []byte("# This stands for a file on the machine that deployed the stack.\n")); err != nil {
				return err
			}
		}
	}
	return nil
}
