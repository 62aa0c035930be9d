package intent

import (
	"cmp"
	"strconv"

	"tutti/internal/stack"
)

const parallelVariable = "COMPOSE_PARALLEL_LIMIT"

// Limit returns how many images or instances may be worked on at once, or 0 if the user sets no bound. inFile is
// the project's variables, which may come from .env.
func (c *Caller) Limit(inFile func(name string) string) (int, error) {
	value := cmp.Or(c.Env.Get(parallelVariable), inFile(parallelVariable))
	if c.Parallel != 0 || value == "" {
		return max(c.Parallel, 0), nil
	}
	limit, err := strconv.Atoi(value)
	if err != nil {
		return 0, stack.Invalidf("%s is %q; set it to a number, or to -1 for no limit of your own", parallelVariable, value)
	}
	return max(limit, 0), nil
}

// Variable returns one of the project's variables.
func (p *Project) Variable(name string) string { return p.Env[name] }
