package e2e

import "testing"

func TestAnAppIsNotGivenDockersProxies(t *testing.T) {
	t.Parallel()
	p := newDockerProject(t)
	const proxy = "http://me:pr0xy-pass@127.0.0.1:9"
	p.write("docker/config.json", `{"proxies": {"default": {"httpProxy": "`+proxy+`"}}}`)
	p = p.with("DOCKER_CONFIG=" + p.path("docker"))
	p.write("apps/seen/Dockerfile", "FROM busybox\nRUN echo "+p.name+" built with [$HTTP_PROXY$http_proxy] >/built")
	p.write("apps/seen/compose.yaml", `services: {app: {build: ., init: true, command: [sh, -c, 'cat /built; echo runs with [$$HTTP_PROXY]; exec sleep 600'], x-tutti: {ready: {log: runs}}}}`)
	p.run("catalog", "add", "team", p.path("apps"))
	instance := p.installed(p.name + "-app")
	p.run("install", "seen", "--name", p.name+"-app")
	instance.run("scale", "app=2")
	instance.run("logs").says("built with []", "app-2", "runs with []").omits("pr0xy")

	p.compose(`services: {app: {image: busybox, command: [sh, -c, 'echo $$HTTP_PROXY']}}`)
	p.run("run", "--rm", "-T", "app").says(proxy)
}

func TestPsShowsNoSecretOfACheck(t *testing.T) {
	forBothKinds(t, func(t *testing.T, p *project) {
		p.compose(`services: {web: {<<: *base, command: [$SERVER], x-tutti: {process: $HOST, endpoints: {http: {port_env: PORT}}, ready: {http: "/healthz?token=s3cret"}}}}`)
		p.run("up", "-d")
		p.run("ps", "--format", "json", "--no-trunc").says("web").omits("s3cret")
		p.run("ps", "--json").omits("s3cret")
	})
}
