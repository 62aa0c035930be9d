package fake_test

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/fake"
	"tutti/internal/target/targettest"
)

var (
	echo = regexp.MustCompile(`echo (\w+)( >&2)?`)
	trap = regexp.MustCompile(`trap 'exit (\d+)' (\w+)`)
	exit = regexp.MustCompile(`exit (\d+)$`)
)

// interpret reads as much of the shell as the shared tests use.
func interpret(service *stack.Service) fake.Behaviour {
	script, behaviour := strings.Join(service.Compose.Command, " "), fake.Behaviour{Traps: map[string]int{}}
	for _, match := range echo.FindAllStringSubmatch(script, -1) {
		behaviour.Output = append(behaviour.Output, stack.LogLine{Data: []byte(match[1] + "\n"), Stderr: match[2] != "" && service.Rendering == nil})
	}
	for _, match := range trap.FindAllStringSubmatch(script, -1) {
		behaviour.Traps["SIG"+match[2]], _ = strconv.Atoi(match[1])
	}
	if match := exit.FindStringSubmatch(script); match != nil {
		behaviour.ExitsAfter = time.Millisecond
		behaviour.ExitCode, _ = strconv.Atoi(match[1])
	}
	return behaviour
}

func subject(open func(*fake.World, target.Options) target.Target) targettest.Subject {
	var worlds sync.Map
	return targettest.Subject{
		Open: func(options target.Options) (target.Target, error) {
			world, _ := worlds.LoadOrStore(options.Stack, fake.NewWorld(interpret))
			return open(world.(*fake.World), options), nil
		},
		Service: func(name, script string) *stack.Service {
			s := &stack.Service{Name: name, Image: "shell"}
			s.Compose.Command = []string{script}
			return s
		},
		Pack: func(s *stack.Stack) *stack.Stack { return s },
	}
}

func TestContractAsAnEngine(t *testing.T) {
	targettest.Run(t, subject(func(w *fake.World, options target.Options) target.Target {
		return w.Engine(context.Background(), options)
	}))
}

func TestContractAsACluster(t *testing.T) {
	targettest.Run(t, subject(func(w *fake.World, options target.Options) target.Target {
		return w.Cluster(context.Background(), options)
	}))
}
