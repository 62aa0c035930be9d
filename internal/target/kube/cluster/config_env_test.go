package cluster

import (
	"slices"
	"testing"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"tutti/internal/host/proc"
)

func TestALoginPluginGetsNoProxyOrAgentOfAnotherCaller(t *testing.T) {
	t.Setenv("SSH_AUTH_SOCK", "/first/agent")
	t.Setenv("https_proxy", "http://first")
	t.Setenv("HTTP_PROXY", "http://first")
	config := &rest.Config{ExecProvider: &clientcmdapi.ExecConfig{Command: "login"}}
	forCaller(config, proc.Env{"HTTP_PROXY=http://own"})
	for _, want := range []clientcmdapi.ExecEnvVar{{Name: "SSH_AUTH_SOCK"}, {Name: "https_proxy"}, {Name: "HTTP_PROXY", Value: "http://own"}} {
		if !slices.Contains(config.ExecProvider.Env, want) {
			t.Errorf("%v lacks %v", config.ExecProvider.Env, want)
		}
	}
}
