package composefile

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"tutti/internal/stack"
)

func forServer(t *testing.T, selection Selection) (*Loaded, *stack.Stack, []stack.Notice, error) {
	t.Helper()
	options := Options{Environ: []string{"HOME=/home/me", "UP=../shared", "ROOTED=/srv/big"}, Server: &stack.Server{Home: "/state", UserHome: "/home/deploy"}}
	l, err := Load(t.Context(), options, selection)
	must(t, err)
	s, notices, err := l.Runnable()
	return l, s, notices, err
}

func TestWhatBindMountsBecomeOnAServer(t *testing.T) {
	const mounts = "/state/projects/shop/mounts/"
	dir := enter(t, files{"site/uploads/a": "", "data/public/b": "", "nginx.conf": "", "../shared/c": "", "compose.yaml": `
services:
  web:
    image: i
    volumes:
      - ./nginx.conf:/conf:ro
      - ./site:/site:ro
      - ./data/public:/public:ro
      - ../shared/c:/slashed/:ro
      - ./sub/../../shared/c:${TO:-/variable}:ro
      - {type: bind, source: "${UP}", target: /shared, read_only: true}
      - ${ROOTED}:/big
      - /var/run/docker.sock:/sock
      - ${HOME}/.aws:/aws:ro
      - named:/named
  writer:
    image: i
    profiles: [off]
    volumes: [./data:/data, ./site/uploads:/uploads, ../logs:/logs]
volumes:
  named: {driver: local, driver_opts: {type: none, o: bind, device: ./bound}}
`})
	l, s, _, err := forServer(t, Selection{})
	must(t, err)
	sources := map[string]string{}
	for _, mount := range s.Services["web"].Compose.Volumes {
		if sources[mount.Target] = mount.Source; s.Cargo.Travelling[mount.Source] {
			sources[mount.Target] = "travels"
		}
	}
	equal(t, "the sources", sources, map[string]string{
		"/conf": "travels", "/site": "travels", "/shared": "travels", "/slashed": "travels", "/variable": "travels", "/named": "named",
		"/site/uploads": mounts + "project/site/uploads", "/public": mounts + "project/data/public",
		"/big": "/srv/big", "/sock": "/var/run/docker.sock", "/aws": "/home/deploy/.aws",
	})
	equal(t, "the device", s.Services["web"].Volumes["named"].DriverOpts["device"], mounts+"project/bound")
	equal(t, "the seed of a folder that another service writes", s.Cargo.Seeds[mounts+"project/data"], dir+"/data")

	_, whole, _, err := forServer(t, Selection{AllProfiles: true})
	must(t, err)
	equal(t, "the digest beside other services", whole.Services["web"].Digest(), s.Services["web"].Digest())
	equal(t, "a folder above the project", whole.Services["writer"].Compose.Volumes[2].Source, mounts+"parent/logs")
	used := maps.Clone(whole.Services["web"].OwnVolumes())
	maps.Copy(used, whole.Services["writer"].OwnVolumes())
	equal(t, "what down -v may delete", l.Declared().Volumes, slices.Sorted(maps.Values(used)))
}

func TestAConfigurationInAMountedProjectStillTravels(t *testing.T) {
	dir := enter(t, files{"nginx.conf": "", "compose.yaml": "services: {app: {image: i, volumes: [.:/app], ports: [5432:5432, 127.0.0.1:81:80]}, web: {image: i, volumes: [./nginx.conf:/conf:ro]}}"})
	_, s, notices, err := forServer(t, Selection{})
	must(t, err)
	equal(t, "what travels", s.Cargo.Travelling, map[string]bool{dir + "/nginx.conf": true})
	if len(notices) != 2 || !strings.Contains(notices[0].Message, "do not reach") || !strings.Contains(notices[1].Message, "opens 5432 to") {
		t.Fatalf("got %v", notices)
	}
}

func TestAReadOnlyMountThatThisCheckoutLacksIsRefused(t *testing.T) {
	enter(t, files{"data/row": "", "compose.yaml": "services:\n  app:\n    image: i\n    volumes:\n      - ./data:/data:rw\n      - ./certs:/certs:ro\n"})
	_, _, _, err := forServer(t, Selection{})
	if message := inputMessage(t, err); !strings.Contains(message, "compose.yaml:6") || !strings.Contains(message, "certs") {
		t.Fatal(message)
	}
	write(t, files{"certs/key": ""})
	_, _, notices, err := forServer(t, Selection{})
	must(t, err)
	equal(t, "the notices on a mount that says rw", len(notices), 0)
}

func TestRelativeMountsOfOtherFilesAreTheProjects(t *testing.T) {
	dir := enter(t, files{
		"compose.yaml":         "include: [../part/compose.yaml]\nservices: {app: {extends: {file: ../base/base.yaml, service: base}}}",
		"../part/compose.yaml": "services: {part: {image: i, volumes: [./conf:/conf:ro, /etc/hosts:/hosts:ro]}}", "../part/conf": "",
		"../base/base.yaml": "services: {base: {image: i, volumes: [./conf:/conf:ro, /etc/hosts:/hosts:ro]}}", "../base/conf": "",
	})
	_, s, _, err := forServer(t, Selection{})
	must(t, err)
	above := strings.TrimSuffix(dir, "shop")
	equal(t, "what travels", s.Cargo.Travelling, map[string]bool{above + "part/conf": true, above + "base/conf": true})
}

func TestOnlyImagesRunOnAServer(t *testing.T) {
	enter(t, only(`
services:
  both: {image: i, x-tutti: {process: {command: [run]}}}
  db: {provider: {type: postgres, options: {shared: true}}}
  host: {command: [run], profiles: [dev], x-tutti: {process: true}}
`))
	_, s, _, err := forServer(t, Selection{})
	must(t, err)
	equal(t, "a service with both", s.Services["both"].Kind(), stack.Container)
	equal(t, "a shared server", s.Services["db"].Provider.Shared, true)
	_, _, _, err = forServer(t, Selection{AllProfiles: true})
	if message := inputMessage(t, err); !strings.Contains(message, "compose.yaml:5") || !strings.Contains(message, "only an image runs on a server") {
		t.Fatal(message)
	}
}
