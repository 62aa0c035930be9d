package autostart

import (
	"fmt"
	"html"
	"path/filepath"
	"regexp"

	"tutti/internal/host/home"
)

// launchd keeps a user's agents in dir.
type launchd struct{ dir string }

func label(name string) string { return "local." + name }

func (l launchd) file(name string) string { return filepath.Join(l.dir, label(name)+".plist") }
func (launchd) link(string) string        { return "" }

// Any process type but Interactive would throttle the services.
const agent = `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<!-- %s -->
<plist version="1.0">
<dict>
	<key>Label</key><string>%s</string>
	<key>ProgramArguments</key>
	<array><string>%s</string><string>daemon</string><string>start</string></array>
	<key>EnvironmentVariables</key>
	<dict><key>%s</key><string>%s</string></dict>
	<key>RunAtLoad</key><true/>
	<key>AbandonProcessGroup</key><true/>
	<key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
`

func (launchd) render(e Entry, program string) (string, error) {
	return fmt.Sprintf(agent, e.mark(), label(e.name), html.EscapeString(program), home.Variable, html.EscapeString(string(e.home))), nil
}

func (launchd) program(content string) string {
	match := regexp.MustCompile(`<key>ProgramArguments</key>\s*<array>\s*<string>([^<]*)`).FindStringSubmatch(content)
	if match == nil {
		return ""
	}
	return html.UnescapeString(match[1])
}

// An agent runs at login, which is all that a user's services can have on macOS.
func (launchd) caveat() (what, hint string) { return "", "" }
