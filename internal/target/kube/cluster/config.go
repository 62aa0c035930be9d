package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"tutti/internal/host/proc"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// InPod is the context of a tutti that runs in a pod and has no kubeconfig, as a CI job may.
const InPod = "(this pod)"

// Files lists the kubeconfig files that kubectl would read in an environment.
func Files(env proc.Env) []string {
	var files []string
	for _, file := range filepath.SplitList(cmp.Or(env.Get("KUBECONFIG"), filepath.Join(env.Get("HOME"), ".kube", "config"))) {
		if absolute, err := filepath.Abs(file); err == nil && file != "" {
			files = append(files, absolute)
		}
	}
	return files
}

// Resolve fills in the server that a context leads to, and the current context if none is named.
func Resolve(at target.Cluster, env proc.Env) (target.Cluster, error) {
	config, context, err := load(at, env)
	if err == nil {
		at.Context, at.Server = context, config.Host
	}
	return at, err
}

func unreachablef(format string, args ...any) error {
	return &stack.UnreachableError{Message: fmt.Sprintf(format, args...)}
}

func load(at target.Cluster, env proc.Env) (config *rest.Config, context string, err error) {
	files := strings.Join(at.Files, ", ")
	raw, err := (&clientcmd.ClientConfigLoadingRules{Precedence: at.Files}).Load()
	if err != nil {
		return nil, "", stack.Invalidf("the kubeconfig cannot be read: %s", text.OneLine(err.Error()))
	}
	context = cmp.Or(at.Context, raw.CurrentContext)
	known := slices.Sorted(maps.Keys(raw.Contexts))
	switch host := env.Get("KUBERNETES_SERVICE_HOST"); {
	case len(known) == 0 && host != "" && (context == "" || context == InPod):
		return podConfig(host, env.Get("KUBERNETES_SERVICE_PORT")), InPod, nil
	case len(known) == 0:
		return nil, "", unreachablef("there is no cluster to use: the kubeconfig %s is missing or has no context; set KUBECONFIG to one that has", files)
	case context == "":
		return nil, "", stack.Invalidf("the kubeconfig %s has no current context; set `context` on the target, or pass --kube-context with one of %s", files, text.List(known))
	case raw.Contexts[context] == nil:
		return nil, "", stack.Invalidf("the kubeconfig %s has no context %q%s", files, context, text.Suggest(context, known))
	}
	if config, err = clientcmd.NewNonInteractiveClientConfig(*raw, context, &clientcmd.ConfigOverrides{}, nil).ClientConfig(); err != nil {
		return nil, "", stack.Invalidf("the context %s in %s cannot be used: %s", context, files, text.OneLine(err.Error()))
	}
	return config, context, nil
}

func podConfig(host, port string) *rest.Config {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	return &rest.Config{Host: "https://" + net.JoinHostPort(host, cmp.Or(port, "443")), BearerTokenFile: account + "token", TLSClientConfig: rest.TLSClientConfig{CAFile: account + "ca.crt"}}
}

// volatile variables differ between two commands of one shell, and would make each log in anew.
var volatile = []string{"_", "PWD", "OLDPWD", "SHLVL"}

// forCaller makes a configuration work in the daemon as it would in the user's shell.
func forCaller(config *rest.Config, env proc.Env) (proxy httpproxy.Config) {
	proxy = env.Proxies()
	if choose := proxy.ProxyFunc(); config.Proxy == nil {
		config.Proxy = func(r *http.Request) (*url.URL, error) { return choose(r.URL) }
	}
	plugin := config.ExecProvider
	if plugin == nil {
		return proxy
	}
	if path, err := env.LookPath(plugin.Command, "/"); err == nil {
		plugin.Command = path
	}
	// The plugin also gets the daemon's own variables, which are those of whichever command started that.
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); env.Get(name) == "" && (name == "SSH_AUTH_SOCK" || strings.HasSuffix(strings.ToUpper(name), "_PROXY")) {
			env = env.With(name + "=")
		}
	}
	var variables []clientcmdapi.ExecEnvVar
	for _, entry := range slices.Sorted(slices.Values(env)) {
		if name, value, _ := strings.Cut(entry, "="); !slices.Contains(volatile, name) {
			variables = append(variables, clientcmdapi.ExecEnvVar{Name: name, Value: value})
		}
	}
	plugin.Env, plugin.StdinUnavailable = append(variables, plugin.Env...), true
	return proxy
}
