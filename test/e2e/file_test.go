package e2e

import "testing"

func TestBadFileChangesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	const good = "services:\n  api: {command: sleep 600, x-tutti: {process: true}}\n"
	p.write("compose.yaml", good)
	p.try("up", "-d", "--scale", "api=x").exits(2)
	p.try("-f", "missing.yaml", "up").exits(2)
	equal(t, "the states", p.states(), "")
	p.run("up", "-d")
	before := p.instance("api")

	const queue = "x-tutti: {providers: {queue: {command: touch ran, options: {required: [size]}}}}"
	// One error of each stage: the syntax, the schema, the model, references, providers, and the daemon's own checks.
	for addition, wanted := range map[string][]string{
		"  web:\n\timage: nginx\n":                                                {"compose.yaml:4"},
		"  web: {imgae: nginx}":                                                   {"compose.yaml:3", "imgae"},
		"  web: {image: nginx, depends_on: [apo]}":                                {"compose.yaml:3", "apo"},
		"  web: {image: nginx, x-tutti: {environment: {X: '{{apo.url}}'}}}":       {"compose.yaml:3", "apo"},
		"  db: {provider: {type: queue}}\n" + queue:                               {"compose.yaml:3", "size"},
		"  web:\n    command: id\n    user: nobody\n    x-tutti: {process: true}": {"compose.yaml:5", "user", "host process"},
	} {
		p.write("compose.yaml", good+addition)
		p.try("up", "-d", "--force-recreate").exits(2).says(wanted...)
		equal(t, "api", p.instance("api"), before)
	}
	equal(t, "a provider ran", p.exists("ran"), false)

	p.write("compose.yaml", "services: [")
	p.run("down")
	equal(t, "services after down with a broken file", len(decode[status](p.run("-p", p.name, "ps", "--json")).Services), 0)
}
