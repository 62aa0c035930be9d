package proc

import (
	"cmp"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// Proxies returns those that the environment names, which need not be this process's.
func (e Env) Proxies() httpproxy.Config {
	either := func(name string) string { return cmp.Or(e.Get(name), e.Get(strings.ToLower(name))) }
	return httpproxy.Config{HTTPProxy: either("HTTP_PROXY"), HTTPSProxy: either("HTTPS_PROXY"), NoProxy: either("NO_PROXY")}
}
