package proc

import (
	"fmt"
	"hash/fnv"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"tutti/internal/host/proc/attrs"
)

// OwnAttrs is what a child of this process inherits.
var OwnAttrs = sync.OnceValue(func() attrs.Set {
	const private = 0o077 // for a file that is made in the meantime
	own := attrs.Set{Umask: syscall.Umask(private), Nice: niceness(), Limits: attrs.Limits()}
	syscall.Umask(own.Umask)

	// Go raises the soft limit on open files for itself, and tells no one but a child what it was.
	if files := &own.Limits[syscall.RLIMIT_NOFILE]; files.Cur < files.Max {
		ask := exec.Command("/bin/sh", "-c", "ulimit -Sn")
		ask.Env = []string{}
		output, _ := ask.Output() // with no shell, the raised one has to do
		if soft, err := strconv.ParseUint(strings.TrimSpace(string(output)), 10, 64); err == nil {
			files.Cur = soft
		}
	}
	groups, _ := os.Getgroups() // it fails for all processes or none
	slices.Sort(groups)
	rest := fnv.New64a()
	fmt.Fprint(rest, os.Getegid(), groups, onlyInherited())
	own.Rest = rest.Sum64()
	return own
})

// attrsVariable carries a command's attributes with its variables, since a host process inherits both by the same
// rules. No process is given the variable itself.
const attrsVariable = "TUTTI_PROCESS_ATTRS"

// WithAttrs returns e, carrying a set.
func (e Env) WithAttrs(s attrs.Set) Env { return e.With(attrsVariable + "=" + s.String()) }

// Attrs returns the set that e carries, if any.
func (e Env) Attrs() (attrs.Set, bool) { return attrs.Parse(e.Get(attrsVariable)) }

// WithoutAttrs returns the variables alone.
func (e Env) WithoutAttrs() Env {
	return slices.DeleteFunc(slices.Clone(e), func(entry string) bool { return strings.HasPrefix(entry, attrsVariable+"=") })
}
