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

// MissesVolume reports whether the service is a Postgres resource that may write beside the volume that its file
// mounts at /var/lib/postgresql. The images before 18 do, since their own volume lies within that one.
func MissesVolume(s *stack.Service) bool {
	return s.Provider.OwnServer() && s.Provider.Type == Postgres && !knownFrom18(s.Image) && !slices.Contains(s.Compose.Command, postgresStart) &&
		mountAt(s, postgresHome) != nil && mountAt(s, postgresData) == nil && s.SourceAt(postgresData) == ""
}

func knownFrom18(image string) bool {
	major, _ := strconv.Atoi(MajorOf(Postgres, image))
	return major >= 18
}

// PlaceData moves such a resource's data folder onto its volume, to where the later images have it. It needs the
// image that is going to run. The container has to decide if the image's name tells no version, or if the service has
// an anonymous volume, which may hold the data.
func PlaceData(s *stack.Service, hasAnonymous bool) {
	if !MissesVolume(s) {
		return
	}
	c, major := &s.Compose, MajorOf(Postgres, s.Image)
	if hasAnonymous && s.Rendering != nil { // a cluster mounts only what a resource declares
		mountAnonymous(s, postgresData)
	}
	if major == "" || hasAnonymous {
		if len(c.Command) == 0 {
			c.Command = types.ShellCommand{"postgres"}
		}
		c.Command = wrap(postgresStart, Postgres, c.Command...)
		return
	}
	if within(postgresData, *cmp.Or(c.Environment["PGDATA"], new(postgresData))) {
		c.Environment = types.MappingWithEquals{}.OverrideBy(c.Environment)
		c.Environment["PGDATA"] = new(path.Join(postgresHome, major, "docker"))
	}
	c.Tmpfs = append(slices.Clone(c.Tmpfs), postgresData) // or the image makes an anonymous volume there
}

// WritesBesideVolume succeeds in such a resource's container if it does.
var WritesBesideVolume = Script{Command: []string{"sh", "-c", `case $PGDATA/ in ` + postgresData + `/*) ;; *) exit 1 ;; esac`}}

// RescueData copies the data of a running server that misses its volume to where PlaceData expects it, and then
// shuts the server down, so that nothing is written to the old place. Its processes stand still during the copy,
// so that is as good as what a crash leaves. The log goes last, since new sessions can still add to it.
var RescueData = Script{Command: []string{"sh", "-c", `set -e
to=` + postgresHome + `/$(cat "$PGDATA/PG_VERSION")/docker
[ ! -e "$to" ] || exit 0
trap 'kill -CONT -1' EXIT
kill -STOP -1
rm -rf "$to.part"
mkdir -p "${to%/*}"
cp -a "$PGDATA" "$to.part"
cp -a "$PGDATA/pg_wal" "$to.part/"
rm -f "$to.part/postmaster.pid"
sync
mv "$to.part" "$to"
(sleep 0.2; kill -INT 1) </dev/null >/dev/null 2>&1 &`}}

var refusedData = regexp.MustCompile(`initialized by PostgreSQL version (\d+(?:\.\d)?),|appears to be PostgreSQL data in:?\s+` + postgresHome + `/(\d+)/docker`)

// RefusedMajor finds in a server's log the major version of the data that it has refused, or returns "".
func RefusedMajor(log string) string {
	if found := refusedData.FindStringSubmatch(log); found != nil {
		return cmp.Or(found[1], found[2])
	}
	return ""
}
