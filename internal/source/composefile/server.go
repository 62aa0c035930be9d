package composefile

import (
	"strings"

	"tutti/internal/stack"
)

func (l *Loaded) settleServer(t *stack.Target) error {
	switch at := targetPath(t.Name); {
	case t.Type != stack.SSH:
	case t.Destination == "":
		return l.origins.errorf(at, "which server is it? Set host to what you would give ssh, as in deploy@example.com")
	case strings.HasPrefix(t.Destination, "-") || strings.ContainsAny(t.Destination, " \t\r\n"):
		return l.origins.errorf(at.to("host"), "%q is not one destination; write it as in deploy@example.com or ssh://deploy@example.com:2222, and keep options in ~/.ssh/config", t.Destination)
	}
	return nil
}
