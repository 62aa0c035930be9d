package core

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/target"
	"tutti/internal/text"
)

// runScript runs a script in a built-in server, whose own client needs no password. out may be nil.
func (c *controller) runScript(ctx context.Context, server stack.Instance, script resource.Script, out io.Writer) error {
	if script.Command == nil {
		return nil
	}
	limit := cmp.Or(script.Limit, stack.DefaultDeadline)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%s did not answer in %s", server.Name, limit))
	defer cancel()
	complaints := text.NewTranscript(nil)
	code, err := c.target.Exec(ctx, server, target.Command{Args: script.Command}, target.Streams{In: strings.NewReader(script.Input), Out: out, Err: complaints})
	if err != nil || code == 0 {
		return err
	}
	return &stack.Failure{
		Reason: fmt.Sprintf("a script of tutti's exited with code %d in %s", code, server.Name), Lines: complaints.Lines(),
		Next: "check that its image works as the official one does, and that its data was made for this user",
	}
}

// initServer makes sure, once for each instance of a built-in server, that it has its data and takes its password,
// and notes its version.
func (x *executor) initServer(ctx context.Context, n *node) error {
	server := x.stack.asServer(n.service, x.stack.header().App)
	if server == nil {
		return nil
	}
	kind, p, instance := server.Provider.Type, x.stack.provisionOf(server), x.stack.serving(server.Name)
	if instance.ID == "" {
		return nil
	}
	if err := x.moveSharedKeys(ctx, n, instance); err != nil {
		return err
	}
	known := p.Admitted == instance.ID
	if known && (p.Major != "" || resource.OfficialType(server.Image) == "") {
		return nil
	}
	if !known && (n.service.Provider != nil || x.stack.hadOtherLogin(n.service)) {
		err := x.stack.runScript(ctx, instance, resource.ApplyLogin(kind), nil)
		// Not all who deploy to a cluster may run commands in its pods.
		if failure, ran := errors.AsType[*stack.Failure](err); err != nil && (!x.stack.can.Workloads || ran && len(failure.Lines) > 0 || ctx.Err() != nil) {
			return err
		} else if err != nil && x.stack.hadOtherLogin(n.service) {
			return fmt.Errorf("its new password cannot be set: %w", err)
		}
	}
	major := resource.MajorOf(kind, server.Image)
	if resource.Floats(server.Image) {
		major = x.stack.askMajor(ctx, server)
	}
	return x.stack.changeProvision(server, func(p *provision) {
		if p.Admitted = instance.ID; n.service.Provider != nil || !p.Begun { // a resource's data outlasts a plain interlude
			p.Spec, p.Major, p.Begun = server.WithSupplied(nil), major, n.service.Provider != nil
		}
	})
}

// hadOtherLogin reports whether any revision gave a Postgres another password or database than this spec does.
func (c *controller) hadOtherLogin(spec *stack.Service) bool {
	login := func(s *stack.Service) [2]string {
		return [2]string{stack.Value(s.Compose.Environment["POSTGRES_PASSWORD"]), stack.Value(s.Compose.Environment["POSTGRES_DB"])}
	}
	return slices.ContainsFunc(c.allRevisions(), func(revision stack.Revision) bool {
		specs, err := c.manager.store.Specs(c.id, revision.Number)
		earlier := specs[spec.Name]
		return err != nil || earlier != nil && (login(earlier) != login(spec) || (earlier.Provider == nil) != (spec.Provider == nil))
	})
}

// firstStartOnly pairs well-known servers' images with the variables that they read only when they make their data.
// Postgres's password and database are not among them, since initServer applies those.
var firstStartOnly = []struct{ image, variables *regexp.Regexp }{
	{regexp.MustCompile(`(^|/)(postgres|postgis|pgvector|timescaledb)(:|@|$)`), regexp.MustCompile(`^POSTGRES_USER$`)},
	{regexp.MustCompile(`(^|/)(mysql|mariadb|percona)(:|@|$)`), regexp.MustCompile(`^(MYSQL|MARIADB)_(ROOT_PASSWORD|USER|PASSWORD|DATABASE)$`)},
	{regexp.MustCompile(`(^|/)mongo(:|@|$)`), regexp.MustCompile(`^MONGO_INITDB_ROOT_(USERNAME|PASSWORD)$`)},
	{regexp.MustCompile(`(^|/)rabbitmq(:|@|$)`), regexp.MustCompile(`^RABBITMQ_DEFAULT_(USER|PASS|VHOST)$`)},
	{regexp.MustCompile(`(^|/)influxdb(:|@|$)`), regexp.MustCompile(`^DOCKER_INFLUXDB_INIT_(USERNAME|PASSWORD|ADMIN_TOKEN)$`)},
	{regexp.MustCompile(`(^|/)neo4j(:|@|$)`), regexp.MustCompile(`^NEO4J_AUTH$`)},
	{regexp.MustCompile(`(^|/)grafana(-oss|-enterprise)?(:|@|$)`), regexp.MustCompile(`^GF_SECURITY_ADMIN_(USER|PASSWORD)$`)},
}

// checkFirstStart refuses new answers for an app whose server would ignore them, and keep the old ones with its data.
func (c *controller) checkFirstStart(spec *stack.Service, app *stack.App) error {
	i := slices.IndexFunc(firstStartOnly, func(server struct{ image, variables *regexp.Regexp }) bool {
		return server.image.MatchString(spec.Image)
	})
	if app == nil || i < 0 || spec.IsJob() {
		return nil
	}
	made := stack.Value(cmp.Or(c.runningSpec(spec.Name), c.lastGoodSpec(spec.Name)))
	for _, variable := range slices.Sorted(maps.Keys(made.Compose.Environment)) {
		if now := spec.Compose.Environment[variable]; firstStartOnly[i].variables.MatchString(variable) && now != nil && *now != stack.Value(made.Compose.Environment[variable]) {
			return stack.Invalidf("%s reads %s only when it makes its data, so a new value would not take effect; keep the earlier answer, or run `tutti uninstall -v %s`, which deletes the data",
				spec.Name, variable, c.header().Name)
		}
	}
	return nil
}
