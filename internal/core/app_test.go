package core

import (
	"slices"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
)

func TestANeededAppGivesDockerOnlyItsBuildSecrets(t *testing.T) {
	web := &stack.Service{Name: "web", BuildSecrets: map[string]types.SecretConfig{"a": {Environment: "SET"}, "b": {Environment: "UNSET"}, "c": {File: "c"}}}
	need := Need{Stack: &stack.Stack{App: &stack.App{}, Services: map[string]*stack.Service{"web": web}}, FileEnv: proc.Env{"LD_PRELOAD=./mine.so", "SET=1"}}
	if got, want := need.buildEnv(), (proc.Env{"SET=1", "UNSET="}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
