package composefile

import (
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/schema"
	"github.com/google/go-cmp/cmp"
)

func TestAStageSeesAllThatItWouldChange(t *testing.T) {
	r := newReader(t.Context(), Options{})
	documents, err := r.topDocuments("../../../test/e2e/testdata/every-field/compose.yaml")
	must(t, err)
	written, err := documents[0].decode()
	must(t, err)
	// The library picks by the key, so a few forms under every key of the schema find what that file does not have.
	models := []tree{written}
	builtin := mustParse(schema.Schema)
	for _, definition := range treeAt(builtin, "$defs") {
		for key := range treeAt(definition, "properties") {
			for _, value := range []any{"./a", []any{"./a:/a", ""}, []any{tree{"path": "a", "source": "a", "host_ip": "x", "count": 1, "device_ids": []any{}}}} {
				models = append(models, tree{"services": tree{"a": tree{key: value}}})
			}
		}
	}
	for _, model := range models {
		whole, picked := clone(model), clone(model)
		for i, s := range []fieldStage{canonical(true), omitEmpty, setDefaults, validate, resolvePaths("/base")} {
			wholeErr, pickedErr := guard(func() error { return s.whole(whole) }), guard(func() error { return s.run(picked) })
			if wholeErr != nil && pickedErr != nil {
				break
			} else if diff := cmp.Diff(whole, picked); diff != "" || wholeErr != nil || pickedErr != nil {
				t.Fatalf("stage %d on %v gives %v, and on its keys %v:\n%s", i, model, wholeErr, pickedErr, diff)
			}
		}
	}
}

func TestConfigPrintsKeysInComposesOrder(t *testing.T) {
	enter(t, only("services:\n  a:\n    x-b: 1\n    networks: [default]\n    image: a\n    command: [\"one\\n\\n  user: two\\n\"]\n    build: https://a.test/a.git\n"))
	printed, _, err := Config(t.Context(), Options{}, Selection{}, ConfigOptions{})
	must(t, err)
	services, _, _ := strings.Cut(string(printed), "\nnetworks:")
	equal(t, "config", services, `name: shop
services:
  a:
    build:
      context: https://a.test/a.git
      dockerfile: Dockerfile
    command:
      - |
        one

          user: two
    image: a
    networks:
      default: null
    x-b: 1`)
}

func TestListingAProjectThatDoesNotFitTogether(t *testing.T) {
	enter(t, only("services: {a: {models: [m], depends_on: [b]}}\nmodels: {m: {model: ai/m}}"))
	_, err := Load(t.Context(), Options{}, Selection{})
	inputMessage(t, err)
	l, err := Inspect(t.Context(), Options{}, Selection{}, ConfigOptions{NoConsistency: true})
	must(t, err)
	equal(t, "lists", append(l.List("services"), l.List("models")...), []string{"a", "ai/m"})
}
