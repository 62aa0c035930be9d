package autostart

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"tutti/internal/host/home"
)

// systemd keeps user units in dir.
type systemd struct{ dir string }

func (s systemd) file(name string) string { return filepath.Join(s.dir, name+".service") }

func (s systemd) link(name string) string {
	return filepath.Join(s.dir, "default.target.wants", name+".service")
}

const unit = `# %s
[Unit]
Description=Bring back tutti's host processes and endpoints

[Service]
Environment=%s
ExecStart=%s daemon start
# The services outlive that command, and a stop of this unit.
RemainAfterExit=yes
KillMode=process

[Install]
WantedBy=default.target
`

func (systemd) render(e Entry, program string) (string, error) {
	if strings.ContainsAny(program, `"'\`) {
		return "", fmt.Errorf("systemd runs no program with a quote or a backslash in its path, as in %s; move tutti elsewhere", program)
	}
	return fmt.Sprintf(unit, e.mark(), unitWord(home.Variable+"="+string(e.home)), unitWord(program)), nil
}

// unitWord escapes one word of a unit. A dollar sign means nothing in a variable's value or a program's path.
func unitWord(word string) string {
	escaped := strings.NewReplacer(`%`, `%%`, `\`, `\\`, `"`, `\"`).Replace(word)
	if strings.ContainsAny(word, ` "'\`) {
		return `"` + escaped + `"`
	}
	return escaped
}

func (systemd) program(content string) string {
	match := regexp.MustCompile(`(?m)^ExecStart="?(.*?)"? daemon start`).FindStringSubmatch(content)
	if match == nil {
		return ""
	}
	return strings.ReplaceAll(match[1], "%%", "%")
}

// systemdRuns exists on a machine that systemd has booted.
const systemdRuns = "/run/systemd/system"

func (systemd) caveat() (what, hint string) {
	if _, err := os.Stat(systemdRuns); err != nil {
		return "systemd does not run this machine, so nothing reads the unit", "have your init system, or a crontab's @reboot line, run `tutti daemon start`"
	}
	if me, err := user.Current(); err == nil {
		if _, err := os.Stat(filepath.Join("/var/lib/systemd/linger", me.Username)); err != nil {
			return "the unit runs at your first login, and your last logout ends what it started", "`loginctl enable-linger` makes it run from boot to shutdown"
		}
	}
	return "", ""
}
