package triton_test

import (
	"os"
	"testing"
	"time"

	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/target/targettest"
	"tutti/internal/target/triton"
	"tutti/internal/target/triton/tritontest"
)

func TestContract(t *testing.T) {
	socket := tritontest.EngineSocket()
	if socket == "" {
		if os.Getenv("TUTTI_TEST_NO_SKIP") != "" {
			t.Fatal("needs a Docker engine")
		}
		t.Skip("needs a Docker engine")
	}
	centre := tritontest.New(t).WithDocker(socket)
	centre.Set(tritontest.Faults{Lag: 150 * time.Millisecond, PageSize: 3})
	connection, err := triton.Resolve(stack.Target{Name: "triton"}, append(centre.Env(), "HOME="+t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	targettest.Run(t, targettest.Subject{
		Open: func(options target.Options) (target.Target, error) {
			options.Connection = connection
			return triton.Open(options)
		},
		Service: func(name, script string) *stack.Service {
			s := &stack.Service{Name: name, Image: "busybox"}
			s.Compose.Name, s.Compose.Image, s.Compose.Command = name, s.Image, []string{"sh", "-c", script}
			return s
		},
	})
}
