package resource

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

// The images before 18 declare a volume at postgresData. Later ones declare it at postgresHome, with a folder for
// each major version.
const (
	postgresHome = "/var/lib/postgresql"
	postgresData = postgresHome + "/data"
)

func within(folder, file string) bool {
	return strings.HasPrefix(path.Clean(file)+"/", path.Clean(folder)+"/")
}

func configurePostgres(s *stack.Service) (needsVolume bool, err error) {
	c := &s.Compose
	for _, variable := range []string{"POSTGRES_USER_FILE", "POSTGRES_PASSWORD_FILE", "POSTGRES_DB_FILE"} {
		if c.Environment[variable] != nil {
			return false, fmt.Errorf("tutti cannot tell consumers what %s holds; remove it, or set %s", variable, strings.TrimSuffix(variable, "_FILE"))
		}
	}
	if data := c.Environment["PGDATA"]; data != nil && !within(postgresData, *data) &&
		!slices.ContainsFunc(c.Volumes, func(v types.ServiceVolumeConfig) bool { return within(v.Target, *data) }) {
		return false, errors.New("PGDATA is on no volume, so the data would be lost; remove it, or mount one there")
	}
	if s.SourceAt(postgresHome) != "" { // PlaceData sees to the images before 18
		return false, nil
	}
	// The images from 18 on would meet old data with an empty database. With one folder for all versions, they
	// refuse to start. The tmpfs keeps them from making an anonymous volume.
	c.Environment["PGDATA"], c.Tmpfs = cmp.Or(c.Environment["PGDATA"], new(postgresData)), append(slices.Clone(c.Tmpfs), postgresHome)
	return true, nil
}

// postgresStart moves the data folder onto the volume at postgresHome, unless the usual one has data already.
const postgresStart = `case $PGDATA/ in ` + postgresData + `/*) [ -s "$PGDATA/PG_VERSION" ] || export PGDATA="` + postgresHome + `/$PG_MAJOR/docker" ;; esac
exec $(command -v docker-entrypoint.sh) "$@"`

// postgresMove is postgresStart after a copy of such data to that volume, if its last server has shut down. The original
// stays, but no server takes it for its own again.
const postgresMove = `to=` + postgresHome + `/$PG_MAJOR/docker
case $PGDATA/ in ` + postgresData + `/*)
  if [ "$(cat "$PGDATA/PG_VERSION" 2>/dev/null)" = "${PG_MAJOR:-none}" ] && [ ! -e "$to" ] && [ ! -e "$PGDATA/postmaster.pid" ]; then
    rm -rf "$to.part" && mkdir -p "${to%/*}" && cp -a "$PGDATA" "$to.part" && sync && mv "$to.part" "$to" && mv "$PGDATA/PG_VERSION" "$PGDATA/PG_VERSION.moved"
    rm -rf "$to.part"
  fi ;;
esac
` + postgresStart

// MountsPostgresHome reports whether the service is a Postgres resource whose file mounts a volume at
// /var/lib/postgresql, and none within that.
func MountsPostgresHome(s *stack.Service) bool {
	return s.Provider.OwnServer() && s.Provider.Type == Postgres && mountAt(s, postgresHome) != nil && mountAt(s, postgresData) == nil
}

// MissesVolume reports whether such a resource may write beside that volume. The images before 18 do, since their own
// volume lies within it.
func MissesVolume(s *stack.Service) bool {
	return MountsPostgresHome(s) && !knownFrom18(s.Image) && s.SourceAt(postgresData) == "" &&
		!slices.Contains(s.Compose.Command, postgresStart) && !MovesData(s)
}

// MovesData reports whether a Postgres moves its data as it starts.
func MovesData(s *stack.Service) bool { return slices.Contains(s.Compose.Command, postgresMove) }

// FollowMovedData lets a plain Postgres find the data that the present resource may have moved.
func FollowMovedData(plain, present *stack.Service) {
	if plain.Provider == nil && mountAt(plain, postgresHome) != nil && MovesData(present) {
		startPostgresWith(plain, postgresMove)
	}
}

func startPostgresWith(s *stack.Service, script string) {
	own := arguments(s.Compose.Command)
	if len(own) == 0 {
		own = types.ShellCommand{"postgres"}
	}
	s.Compose.Command = wrap(script, Postgres, own...)
}

func knownFrom18(image string) bool {
	major, _ := strconv.Atoi(MajorOf(Postgres, image))
	return major >= 18
}

// PlaceData moves such a resource's data folder onto its volume, to where the later images have it. It needs the
// image that is going to run. The container has to decide if the image's name tells no version, or if the service has
// an anonymous volume, which may hold the data. With moves, that data is moved.
func PlaceData(s *stack.Service, hasAnonymous, moves bool) {
	if !MissesVolume(s) {
		return
	}
	c, major := &s.Compose, MajorOf(Postgres, s.Image)
	if hasAnonymous && s.Rendering != nil { // a cluster mounts only what a resource declares
		mountAnonymous(s, postgresData)
	}
	if hasAnonymous || major == "" {
		script := postgresStart
		if moves {
			script = postgresMove
		}
		startPostgresWith(s, script)
		return
	}
	if within(postgresData, *cmp.Or(c.Environment["PGDATA"], new(postgresData))) {
		c.Environment = types.MappingWithEquals{}.OverrideBy(c.Environment)
		c.Environment["PGDATA"] = new(path.Join(postgresHome, major, "docker"))
	}
	c.Tmpfs = append(slices.Clone(c.Tmpfs), postgresData) // or the image makes an anonymous volume there
}

// WritesToVolume prints yes in such a resource's container unless its data is beside that volume.
var WritesToVolume = Script{Command: []string{"sh", "-c", `case $PGDATA/ in ` + postgresData + `/*) [ ! -s "$PGDATA/PG_VERSION" ] || exit 0 ;; esac; echo yes`}}

// RescueData copies the data of a running server that misses its volume to where PlaceData expects it. The server
// first refuses new sessions, and its processes stand still during the copy, which is so as good as what a crash
// leaves. They are then killed, and the server goes on refusing: shut down, it would start again with an empty database.
// Where that has happened after an earlier copy, the new one goes beside that.
// Only the server's children are signalled, as the pod may share its node's processes. The second pass finds one that
// was forked during the first.
var RescueData = Script{Limit: stack.LongDeadline, Command: []string{"sh", "-c", `set -e
cd "$PGDATA"
to=` + postgresHome + `/$(cat PG_VERSION)/docker server=$(head -n 1 postmaster.pid)
[ ! -e "$to" ] || [ ! -e pg_hba.open ] || exit 0
[ -e pg_hba.open ] || cp -p pg_hba.conf pg_hba.open
trap 'cat pg_hba.open >pg_hba.conf; rm pg_hba.open; rm -rf "$to.part"; kill -CONT $workers || :; kill -HUP "$server"' EXIT
printf '%s\n' 'local all all reject' 'host all all all reject' >pg_hba.conf
kill -HUP "$server"
sleep 0.2
for pass in 1 2; do
  workers=$(for p in /proc/[0-9]*; do
    while read -r key parent; do [ "$key$parent" != "PPid:$server" ] || echo "${p#/proc/}"; done <"$p/status" || :
  done 2>/dev/null)
  kill -STOP $workers || :
done
rm -rf "$to.part"
mkdir -p "${to%/*}"
cp -a . "$to.part"
mv "$to.part/pg_hba.open" "$to.part/pg_hba.conf"
rm "$to.part/postmaster.pid"
sync
mv "$to.part" "$to$([ ! -e "$to" ] || date +.%s)"
trap - EXIT
(sleep 0.2; kill -KILL $workers) </dev/null >/dev/null 2>&1 &`}}

var refusedData = regexp.MustCompile(`initialized by PostgreSQL version (\d+(?:\.\d)?),|appears to be PostgreSQL data in:?\s+` + postgresHome + `/(\d+)/docker`)

// RefusedMajor finds in a server's log the major version of the data that it has refused, or returns "".
func RefusedMajor(log string) string {
	if found := refusedData.FindStringSubmatch(log); found != nil {
		return cmp.Or(found[1], found[2])
	}
	return ""
}
