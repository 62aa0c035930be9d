package composefile

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"

	"tutti/internal/stack"
)

func digest(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

func TestServiceCarriesWhatItRefersTo(t *testing.T) {
	dir := enter(t, files{
		"compose.yaml": `services:
  web:
    build: {context: ., secrets: [token]}
    networks: [front]
    volumes: [data:/data, /anonymous]
    pre_start: [{command: a, volumes: [cache:/cache]}]
    security_opt: ["seccomp:profile.json", no-new-privileges]
    configs: [motd, {source: motd, target: etc/motd, uid: "1", gid: "2", mode: 0400}]
    secrets: [key, {source: token, target: api}]
networks: {front: , back: }
volumes: {data: , cache: , spare: }
configs: {motd: {content: "hello $WHO"}}
secrets: {key: {file: key.txt}, token: {environment: TOKEN}}
`,
		"profile.json": "{\n  \"a\": 1\n}\n",
		"key.txt":      "key",
	})
	s := mustStack(t, "WHO=you", "TOKEN=t", "DOCKER_DEFAULT_PLATFORM=linux/arm64").Services["web"]
	equal(t, "image and platform", []string{s.Image, s.Compose.Platform}, []string{"shop-web", "linux/arm64"})
	equal(t, "networks", s.Networks, map[string]types.NetworkConfig{"front": {Name: "shop_front"}})
	equal(t, "volumes", s.Volumes, map[string]types.VolumeConfig{"data": {Name: "shop_data"}, "cache": {Name: "shop_cache"}})
	equal(t, "security_opt", s.Compose.SecurityOpt, []string{`seccomp={"a":1}`, "no-new-privileges"})
	equal(t, "build secrets", s.BuildSecrets, map[string]types.SecretConfig{"token": {Name: "shop_token", Environment: "TOKEN"}})
	equal(t, "files", s.Files, []stack.File{
		{Name: "motd", Target: "/motd", Content: "hello you", Digest: digest("hello you"), Mode: 0o444},
		{Name: "motd", Target: "/etc/motd", Content: "hello you", Digest: digest("hello you"), UID: 1, GID: 2, Mode: 0o400},
		{Secret: true, Name: "key", Target: "/run/secrets/key", Path: filepath.Join(dir, "key.txt"), Digest: digest("key"), Mode: 0o444},
		{Secret: true, Name: "token", Target: "/run/secrets/api", Content: "t", Digest: digest("t"), Mode: 0o444},
	})
}

func TestIncludedFilesTakeTheirOwnProjectsVariables(t *testing.T) {
	enter(t, files{
		"compose.yaml":   "include: [a/compose.yaml]",
		"a/compose.yaml": web + "    configs: [c]\n    secrets: [s]\nconfigs: {c: {environment: C}}\nsecrets: {s: {environment: S}}",
		"a/.env":         "C=config\nS=secret",
	})
	got := mustStack(t).Services["web"].Files
	equal(t, "contents", []string{got[0].Content, got[1].Content}, []string{"config", "secret"})
}

func TestDigestOfAFolderFollowsItsFiles(t *testing.T) {
	enter(t, files{"compose.yaml": web + "    configs: [c]\nconfigs: {c: {file: conf}}", "conf/a": "1"})
	seen := map[string]bool{}
	for _, change := range []files{{}, {"conf/a": "1"}, {"conf/a": "2"}, {"conf/deep/b": ""}} {
		write(t, change)
		seen[mustStack(t).Services["web"].Files[0].Digest] = true
	}
	equal(t, "distinct digests", len(seen), 3)
}

func TestNoticesAndTheirPlaces(t *testing.T) {
	enter(t, files{
		"compose.yaml": web + `    volumes:
      - ./app.conf:/app.conf
      - ./data:/data
      - ./conf.d:/conf.d
      - ./key.txt:/key.txt
    secrets:
      - {source: key, mode: 0400}
  host: {command: a, volumes: [./b.conf:/b], x-tutti: {process: true}}
secrets: {key: {file: key.txt}}
models: {m: {model: ai/m}}
`,
		"compose.override.yaml": "services:\n  web:\n    volumes:\n      - ./app/.env:/.env\n",
		"key.txt":               "",
	})
	l, err := Load(t.Context(), Options{}, Selection{})
	must(t, err)
	_, notices, err := l.Stack()
	must(t, err)
	var got []string
	for _, n := range notices {
		got = append(got, l.Locate(n)+": "+n.String())
	}
	const folder = " does not exist, so Docker will make a folder of it; if it is meant to be a file, create it first"
	equal(t, "notices", got, []string{
		"compose.yaml:5: services.web.volumes.0: app.conf" + folder,
		"compose.override.yaml:4: services.web.volumes.4: app/.env" + folder,
		"compose.yaml:13: the top-level `models` are not supported and will not be served; run a model server as a service",
	})
	equal(t, "longest prefix", l.Locate(stack.Notice{Service: "web", Field: "image.nothing"}), "compose.yaml:3")
	equal(t, "no place", l.Locate(stack.Notice{Message: "general"}), "")
}
