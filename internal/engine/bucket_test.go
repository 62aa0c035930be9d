package engine

import (
	"testing"

	"tutti/internal/proc"
)

func TestNoCloudIsCalledOnAStoredEnvironment(t *testing.T) {
	shell := proc.Env{"PATH=/bin", "HOME=/home/ada", "LANG=C", "PWD=/home/ada/shop", "KUBECONFIG=k"}
	if isRemnant(shell) {
		t.Error("a shell's environment is taken for a stored one")
	}
	for _, stored := range []proc.Env{nil, shell.Storable(), shell.Storable().With("KUBECONFIG=k")} {
		if !isRemnant(stored) {
			t.Errorf("%q is taken for a shell's environment", stored)
		}
	}
}
