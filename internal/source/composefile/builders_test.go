package composefile

import (
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
)

func TestTheImagesThatADockerfileNeeds(t *testing.T) {
	const stages = "FROM a AS first\nFROM b AS Second\nCOPY --from=0 / /\nFROM c AS unused\nFROM second\n"
	for name, test := range map[string]struct{ dockerfile, target, want string }{
		"flags and case":        {dockerfile: "from --platform=$BUILDPLATFORM a as b\nFROM scratch\ncopy --chown=1 --from=b / /", want: "a"},
		"arguments":             {dockerfile: "ARG GIVEN=no TAG=\"1\"\nARG ALL=${GIVEN}:$TAG\nARG UNSET\nFROM ${ALL}${UNSET:--slim}", want: "given:1-slim"},
		"an undeclared one":     {dockerfile: "FROM a$GIVEN", want: "a"},
		"copies and mounts":     {dockerfile: "FROM a\nCOPY --from=\"b\" / /\nRUN --mount=type=bind,from=c,target=/c echo --from=no", want: "a b c"},
		"only needed stages":    {dockerfile: stages, want: "a b"},
		"a target":              {dockerfile: stages, target: "unused", want: "c"},
		"an unknown target":     {dockerfile: stages, target: "absent"},
		"a stage's own name":    {dockerfile: "FROM base AS base", want: "base"},
		"continued lines":       {dockerfile: "FROM \\\r\n# why\r\n\r\n a\r\nRUN echo \\\n FROM no", want: "a"},
		"another escape":        {dockerfile: "# syntax=x\n# escape=`\nFROM `\n a\nRUN dir c:\\\nCOPY --from=b / /", want: "a b"},
		"a here-document":       {dockerfile: "FROM a\nRUN python <<-'END'\nfrom os import path\n\tEND\nCOPY --from=b / /", want: "a b"},
		"nothing that is sound": {dockerfile: "COPY --from=a / /\nFROM\nFROM ${"},
	} {
		got := dockerfileImages(test.dockerfile, test.target, types.MappingWithEquals{"GIVEN": new("given")})
		equal(t, name, strings.Join(got, " "), test.want)
	}
}

func TestAServiceComesWithTheBuildsThatItNeeds(t *testing.T) {
	enter(t, files{"mid/Dockerfile": "ARG B\nFROM $B", "compose.yaml": `
services:
  root:    {build: {dockerfile_inline: FROM nginx, tags: [team/root:1]}, profiles: [off]}
  mid:     {build: {context: mid, args: {B: docker.io/team/root:1}}, scale: 0}
  app:     {build: {dockerfile_inline: FROM parent, additional_contexts: {parent: "service:mid"}}, image: app}
  given:   {build: {dockerfile_inline: FROM x, additional_contexts: {x: "docker-image://shop-root"}}}
  shadow:  {build: {dockerfile_inline: FROM shop-root, additional_contexts: {shop-root: ./mid}}}
  worker:  {image: "app:latest"}
  mounter: {image: busybox, volumes: [{type: image, source: shop-given, target: /given}]}
  user:    {image: shop-root}
  own:     {build: {dockerfile_inline: FROM redis}, image: redis}
  ping:    {build: {dockerfile_inline: FROM shop-pong}}
  pong:    {build: {dockerfile_inline: FROM shop-ping}}
`})
	for service, want := range map[string]string{
		"app": "mid root", "given": "root", "shadow": "", "worker": "app mid root", "mounter": "given root", "user": "root", "own": "", "ping": "pong", "pong": "",
	} {
		s, err := loadStack(t, Options{}, Selection{Services: []string{service}, NoDeps: true})
		must(t, err)
		equal(t, "the selection", s.Names(), []string{service})
		equal(t, "the builders of "+service, strings.Join(sortedKeys(s.Builders()), " "), want)
	}
	equal(t, "what is built from root", mustStack(t).BuiltFrom("root"), []string{"app", "given", "mid"})

	l, err := Load(t.Context(), Options{}, Selection{Services: []string{"app"}})
	must(t, err)
	equal(t, "what --build-arg makes `build` build", l.Builds(types.MappingWithEquals{"B": new("redis")}).Names(), []string{"app", "mid", "own"})
}
