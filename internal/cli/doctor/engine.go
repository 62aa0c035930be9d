package doctor

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"tutti/internal/core/store"
	"tutti/internal/host/home"
	"tutti/internal/target"
	"tutti/internal/target/local/docker"
)

// engineChecks covers the engine that a command would use, and those of the stacks that are up.
func (user Checker) engineChecks(dir home.Dir, stacks []store.Stack) (checks []check) {
	others, users := map[string]target.Connection{}, map[string][]string{}
	for _, s := range stacks {
		if c := s.Connection; c != nil && c.Triton == nil && s.Cluster == nil {
			others[c.Host], users[c.Host] = *c, append(users[c.Host], s.Name)
		}
	}
	current, err := docker.Resolve(user.DockerContext, user.Env)
	if err != nil {
		checks = append(checks, check{area: Engine, subject: "docker", look: func(context.Context) []verdict {
			return explained(Problem, err, "correct it, or choose another with `docker context use`")
		}})
	} else {
		delete(others, current.Host)
		checks = append(checks, engineCheck(dir, current, current.Context != "" || user.Env.Get("DOCKER_HOST") != "", users[current.Host]))
	}
	for _, host := range slices.Sorted(maps.Keys(others)) {
		checks = append(checks, engineCheck(dir, others[host], true, users[host]))
	}
	return checks
}

// engineCheck examines one engine. Only one that nobody has named or used may be absent.
func engineCheck(dir home.Dir, connection target.Connection, named bool, users []string) check {
	where := connection.Host + usedBy(users)
	return check{Engine, "docker", func(ctx context.Context) []verdict {
		if socket, isLocal := strings.CutPrefix(connection.Host, "unix://"); isLocal && !named && len(users) == 0 {
			if _, err := os.Stat(socket); errors.Is(err, fs.ErrNotExist) {
				return []verdict{{Note, "there is no engine at " + where + ", so only host processes can run here", "for containers, install or start Docker, or start Podman with " + docker.StartPodman + ", or set DOCKER_HOST"}}
			}
		}
		found, err := docker.Examine(ctx, connection, string(dir))
		if err != nil {
			verdicts := explained(Problem, err, "start the engine, or correct DOCKER_HOST or the Docker context")
			verdicts[0].detail += usedBy(users)
			return verdicts
		}
		verdicts := fine("%s %s, API %s, at %s", found.Product, found.Version, found.API, where)
		if found.Oldest != "" {
			verdicts = append(verdicts, verdict{Warning, "tutti is not tested on an engine this old", "upgrade to " + found.Oldest + " or later"})
		}
		if found.Unreachable {
			verdicts = append(verdicts, verdict{Warning, "tutti runs in a container with a network of its own, so endpoints, ready.http and ready.tcp are refused", docker.ShareNetworkHint})
		} else if !found.CanRelay {
			verdicts = append(verdicts, verdict{Note, "the engine is on another machine, or in a virtual one, so tutti cannot run its relay there",
				"where containers must call host or intercepted services, use an engine on this machine"})
		}
		return verdicts
	}, verdict{Problem, "the Docker engine at " + where, "restart the engine, or correct DOCKER_HOST or the Docker context"}}
}
