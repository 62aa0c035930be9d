package resource

import (
	"errors"
	"slices"
	"strings"

	"tutti/internal/stack"
)

const redisData = "/data"

// preferNewerDump starts a script. A Redis with an append-only file ignores dump.rdb, and overwrites it at its next
// save, although a Redis without one may have used the folder since. So a dump that was begun after the last logged
// write becomes the log, whose format allows for that. The dump's field ctime holds that moment in four bytes.
const preferNewerDump = `set -e
cd ` + redisData + `
if [ -s dump.rdb ]; then
  dumped=$(od -An -v -N 256 -tx1 dump.rdb | tr -d '\n' | sed -n 's/.* 05 63 74 69 6d 65 c2 \(..\) \(..\) \(..\) \(..\).*/0x\4\3\2\1/p')
  logged=$(stat -c %Y appendonly.aof appendonlydir/* 2>/dev/null | sort -n | tail -n 1)
  if [ -z "$logged" ] || [ "$((${dumped:-0}))" -gt "$logged" ]; then
    rm -rf appendonlydir/.before
    mkdir -p appendonlydir/.before
    cp -p dump.rdb appendonlydir/.before/.new
    for file in appendonlydir/*.manifest appendonlydir/* appendonly.aof; do [ ! -e "$file" ] || mv "$file" appendonlydir/.before/; done
    mv appendonlydir/.before/.new appendonly.aof
    [ "$(id -u)" != 0 ] || { chown -R redis appendonly.aof appendonlydir && chown redis .; } 2>/dev/null || true
  fi
fi
`

// redisStart passes the password on standard input, with each byte escaped. A command line is there for all to see,
// and a file would have to be readable by the user that the entrypoint drops to.
const redisStart = preferNewerDump + `exec $(command -v docker-entrypoint.sh) redis-server - --dir ` + redisData + ` --appendonly yes --databases 1024 "$@" <<END
requirepass "$(printf %s "$REDISCLI_AUTH" | od -An -v -tx1 | tr -d '\n' | sed 's/ /\\x/g')"
END`

func configureRedis(s *stack.Service) (needsVolume bool, err error) {
	arguments := s.Compose.Command
	if len(arguments) > 0 && arguments[0] == "redis-server" {
		arguments = arguments[1:]
	}
	if len(arguments) > 0 && !strings.HasPrefix(arguments[0], "--") || slices.Contains(arguments, "--requirepass") {
		return false, errors.New("its command can only add options, as in `redis-server --maxmemory 64mb`; a password goes in the variable REDISCLI_AUTH")
	}
	s.Compose.Command = wrap(redisStart, Redis, arguments...)
	return true, nil
}

// KeepDumpedKeys lets a Redis that is no resource, and whose configs turn the append-only file on, find the keys
// that it saved while that was off.
func KeepDumpedKeys(s *stack.Service) {
	if slices.ContainsFunc(s.Files, func(f stack.File) bool { return strings.Contains(f.Content, "appendonly yes") }) && s.SourceAt(redisData) != "" {
		s.Compose.Command = wrap(preferNewerDump+`exec $(command -v docker-entrypoint.sh) "$@"`, Redis, arguments(s.Compose.Command)...)
	}
}

// SaveKeys asks a Redis for a dump.
var SaveKeys = Script{Command: []string{"redis-cli", "save"}}

// UnpackKeys takes an archive of another container's data folder. Where there are keys already, it leaves that
// beside them.
var UnpackKeys = Script{Command: []string{"sh", "-c", `set -e
cd ` + redisData + `
from=$(mktemp -d from-container.XXXXXX)
tar -xf - -C "$from"
[ ! -e appendonlydir ] && [ ! -e appendonly.aof ] || exit 0
for file in dump.rdb appendonly.aof appendonlydir; do [ ! -e "$from/data/$file" ] || mv "$from/data/$file" .; done
rmdir "$from/data" "$from" 2>/dev/null || true`}}

// FirstKeys is the cursor that a scan starts from, and ends with.
const FirstKeys = "0"

// ExportKeys prints the next cursor on a line, and then the commands that make a batch of a tenant's keys again.
func (a Account) ExportKeys(cursor string) Script {
	const lua = `local scan = redis.call('SCAN', ARGV[1], 'COUNT', 5000)
local out = {scan[1] .. '\n'}
for _, key in ipairs(scan[2]) do
  local left, value = redis.call('PTTL', key), redis.call('DUMP', key)
  if value and left ~= 0 then
    out[#out + 1] = '*5\r\n'
    for _, word in ipairs({'RESTORE', key, string.format('%d', math.max(left, 0)), value, 'REPLACE'}) do
      out[#out + 1] = '$' .. #word .. '\r\n' .. word .. '\r\n'
    end
  end
end
return table.concat(out)`
	return Script{Command: []string{"redis-cli", "--raw", "-n", a.Database, "eval", lua, "0", cursor}}
}

// ImportKeys runs the commands that ExportKeys has printed, and fails if any does.
func ImportKeys(commands string) Script {
	return Script{Command: []string{"redis-cli", "--pipe", "--pipe-timeout", "0"}, Input: commands}
}
