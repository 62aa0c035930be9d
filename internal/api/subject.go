package api

import (
	"errors"
	"net/http"
	"regexp"
	"strings"

	"tutti/internal/core"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// stackName is Compose's rule for project names, which also makes a name safe as that of a folder. An id may follow.
var stackName = regexp.MustCompile(`^([a-z0-9][a-z0-9_-]*)(@[a-z0-9-]+)?$`)

// commandRef is how a command says which stack it means, since it may be one that the daemon has never seen.
type commandRef struct {
	Engine   *target.Connection `query:"engine"`
	Cluster  *target.Cluster    `query:"cluster"`
	HostOnly bool               `query:"host_only"`
	Watched  bool               `query:"watched"`
	Defined  []string           `query:"defined"`
}

// findSubject finds the stack or the operation in the path.
func (c *call) findSubject() (err error) {
	if id := c.r.PathValue("id"); id != "" && c.public {
		c.stackID, err = c.core.StackOf(id)
		return err
	}
	name := c.r.PathValue("stack")
	parts := stackName.FindStringSubmatch(name)
	switch {
	case name != "" && (len(parts) == 0 || len(parts[1]) > 200):
		return stack.Invalidf("%q is no stack name; use up to 200 lowercase letters, digits, hyphens and underscores", text.Printable(name))
	case c.public && name == "":
		c.ref.Connection = c.caller().Connection
	case c.public || strings.Contains(name, "@"):
		c.ref, err = c.locate(name)
		c.stackID = c.ref.ID
	default:
		var given commandRef
		err = bind(c.r.URL.Query(), &given)
		c.ref = core.Ref{Name: name, Connection: given.Engine, Cluster: given.Cluster, HostOnly: given.HostOnly, Watched: given.Watched, Defined: given.Defined}
		if given.Cluster != nil {
			c.ref.Env = decodeEnv(c.r.Header.Get(headerEnv))
		}
	}
	return err
}

// locate finds a stack, or else a Compose project that could become one.
func (c *call) locate(nameOrID string) (core.Ref, error) {
	caller, name := c.caller(), strings.TrimSuffix(nameOrID, core.OnThisMachine)
	ref, err := c.core.Locate(nameOrID, caller.Env, c.r.Method == http.MethodPost)
	switch {
	case !errors.Is(err, core.ErrNoStack):
		return ref, err
	case caller.Connection != nil && c.core.Finds(c.ctx, *caller.Connection, name):
		return core.Ref{Name: name, Connection: caller.Connection, Env: caller.Env}, nil
	}
	return ref, typed(problemInvalid, http.StatusNotFound, "there is no stack "+name+"; GET "+prefix+"/stacks lists them", nil)
}
