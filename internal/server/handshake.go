package server

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/docker/go-units"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// script runs on the server, with the state folder as its argument. It starts the agent. If there is none, or that
// cannot run or makes way, it says what it finds there and takes a tutti, which a cut link leaves out of place.
//
// It has no single quote, backslash, exclamation mark or line break once it is joined, so that any login shell hands it on.
const script = `
	h=$(echo "$1" | base64 -d);
	h=${h:-${TUTTI_HOME:-${XDG_STATE_HOME:-$HOME/.local/state}/tutti}};
	case $h in /*) ;; *) h=$HOME/${h#"~/"};; esac;
	b=$h/bin/tutti;
	while :; do
		if [ -x "$b" ]; then
			TUTTI_HOME=$h "$b" agent; c=$?;
			case $c in 75|126|127|132|135|139) ;; *) exit $c;; esac;
		fi;
		e=none;
		for s in /var/run/docker.sock /run/podman/podman.sock "$XDG_RUNTIME_DIR/podman/podman.sock" "$HOME/.docker/contexts"; do
			if [ -w "$s" ]; then e=found; break; elif [ -e "$s" ]; then e=denied; fi;
		done;
		echo; echo "tutti-absent $(uname -s) $(uname -m) ${DOCKER_HOST:+named-}$e $h";
		read n || exit 1;
		(umask 077; mkdir -p "$h/bin" && head -c "$n" | gzip -d >"$b.$$" && chmod 755 "$b.$$" && mv -f "$b.$$" "$b") || { rm -f "$b.$$"; exit 1; };
	done`

const absentMark = "tutti-absent "

// remoteCommand encodes the folder, since no quoting holds in every login shell.
func remoteCommand(home string) string {
	return fmt.Sprintf("exec sh -c '%s' tutti '%s'", strings.Join(strings.Fields(script), " "), base64.StdEncoding.EncodeToString([]byte(home)))
}

// absence is what the script says in place of an agent's greeting.
type absence struct{ platform, engine, home string }

func parseAbsence(line string) (a absence, ok bool) {
	words := strings.SplitN(line, " ", 4)
	if len(words) < 4 {
		return a, false
	}
	architectures := map[string]string{"x86_64": "amd64", "aarch64": "arm64", "armv7l": "arm", "armv6l": "arm", "i686": "386"}
	return absence{strings.ToLower(words[0]) + "/" + cmp.Or(architectures[words[1]], words[1]), words[2], words[3]}, true
}

// connect returns once the server's agent has greeted, and can be worked with.
func connect(ctx context.Context, o Options) (*ssh, Hello, error) {
	s, hello, err := connectWith(ctx, o, "-o", fmt.Sprintf("ConnectTimeout=%.0f", connectTimeout.Seconds()))
	// A slow proxy may be why the user allows more.
	if _, failed := errors.AsType[*stack.UnreachableError](err); failed && s.command.ProcessState.ExitCode() == exitOwnError &&
		s.timedOut.Load() && usersTimeout(ctx, o) > connectTimeout {
		return connectWith(ctx, o)
	}
	return s, hello, err
}

func connectWith(ctx context.Context, o Options, options ...string) (s *ssh, hello Hello, err error) {
	if s, err = startSSH(o, options...); err != nil {
		return nil, hello, err
	}
	defer context.AfterFunc(ctx, func() { s.Close() })()
	// What ssh says while it keeps the user waiting may be an instruction, as to touch a key. A quick failure's belongs in the error.
	waiting := time.AfterFunc(1500*time.Millisecond, func() { s.passOn(o.Remark) })
	hello, err = handshake(s, o)
	if waiting.Stop(); err == nil {
		s.passOn(o.Remark)
		s.passOn(nil)
		return s, hello, nil
	}
	if s.passOn(nil); errors.Is(err, errEnded) && ctx.Err() == nil {
		return s, hello, s.failure(o)
	}
	s.kill()
	return s, hello, cmp.Or(context.Cause(ctx), err)
}

var errEnded = errors.New("ssh has ended")

// handshake passes over whatever else the server prints, as a shell's start-up files may.
func handshake(s *ssh, o Options) (Hello, error) {
	for copied, replaced := false, ""; ; {
		line, err := s.lines.ReadString('\n')
		if err != nil {
			return Hello{}, errEnded
		}
		if rest, ok := strings.CutPrefix(line, absentMark); ok {
			absent, ok := parseAbsence(strings.TrimSuffix(rest, "\n"))
			if !ok || copied {
				return Hello{}, fmt.Errorf("the tutti that was copied to %s does not run there; is its folder on a disk that is mounted with noexec? %s names another", o.Destination, o.Field("home"))
			}
			if copied, err = true, copyProgram(s, o, absent, replaced); err != nil {
				return Hello{}, err
			}
		} else if rest, ok := strings.CutPrefix(line, helloMark); ok {
			var hello Hello
			// A later version's greeting may not fit, but its build does.
			unfit := json.Unmarshal([]byte(rest), &hello)
			upgrade, err := o.meet(hello.Build)
			switch {
			case err != nil || !upgrade:
				return hello, cmp.Or(err, unfit)
			case copied && o.Binary != "":
				return hello, o.errOldBinary(hello.Build)
			case copied:
				return hello, fmt.Errorf("someone else has just put tutti %s on %s; run this again", hello.Build.Version, o.Destination)
			}
			if _, err := io.WriteString(s, upgradeLine); err != nil {
				return hello, errEnded
			}
			replaced = hello.Build.Version
		}
	}
}

// copyProgram answers the script. replaced is the version that makes way, if any.
func copyProgram(s *ssh, o Options, absent absence, replaced string) error {
	switch {
	case replaced != "":
	case !strings.HasPrefix(absent.platform, "linux/"):
		return stack.Invalidf("%s is %s, and a server has to run Linux", o.Destination, text.Escape(absent.platform))
	case absent.engine == "none":
		return fmt.Errorf("%s has no engine: neither Docker's socket nor Podman's is there; install and start Docker, or run `systemctl --user enable --now podman.socket` there", o.Destination)
	case absent.engine == "denied":
		return fmt.Errorf("the account on %s may not use its engine; run `sudo usermod -aG docker $USER` there", o.Destination)
	}
	program, err := o.programFor(absent.platform)
	if err != nil {
		return fmt.Errorf("tutti cannot be copied to %s: %w", o.Destination, err)
	}
	packed, err := compress(program)
	if err != nil {
		return err
	}
	message := fmt.Sprintf("copying tutti (%s) to %s/bin on %s", units.HumanSizeWithPrecision(float64(packed.Len()), 2), absent.home, o.Destination)
	if replaced != "" {
		message += ", in place of " + replaced
	}
	o.Note(message)
	if _, err := io.Copy(s, io.MultiReader(strings.NewReader(fmt.Sprintln(packed.Len())), packed)); err != nil {
		return errEnded
	}
	return nil
}

func compress(path string) (*bytes.Buffer, error) {
	program, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer program.Close()
	packed := new(bytes.Buffer)
	packer, _ := gzip.NewWriterLevel(packed, gzip.BestSpeed) // the level is valid
	_, err = io.Copy(packer, program)
	return packed, cmp.Or(err, packer.Close())
}
