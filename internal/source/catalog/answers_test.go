package catalog

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"testing"
)

const form = `x-tutti:
  app:
    inputs:
      required: [TITLE, TOKEN]
      dependentRequired: {MAIL: [RELAY]}
      properties:
        TITLE: {type: string, description: Shown on each page}
        WORKERS: {type: integer, default: 2, minimum: 1}
        THEME: {enum: [light, dark], default: light}
        DEBUG: {type: boolean, default: false}
        MAIL: {format: email}
        RELAY: {}
        TOKEN: {pattern: '^t-\w+$'}
        PIN: {format: password, minLength: 6}
        SALT: {generate: hex, minLength: 40}
        ADMIN: {generate: password}
services:
  web:
    image: nginx
    environment: [TITLE, WORKERS, THEME, DEBUG, SALT, ADMIN, 'RELAY=${RELAY:-none}']
`

func TestEveryInvalidInputIsNamed(t *testing.T) {
	s := newShelf(t, files{"form.yaml": form})
	_, err := s.try("form", nil, map[string]string{"WORKERS": "0", "THEME": "blue", "DEBUG": "maybe", "MAIL": "nobody", "TOKEN": "hush", "PIN": "hush", "TITEL": "x"})
	invalid, _ := errors.AsType[*InputsError](err)
	refused(t, err, "shelf/form")
	equal(t, "errors", invalid.Errors, []FieldError{
		{Input: "TITEL", Message: `is no input of this app; did you mean "TITLE"?`},
		{Input: "TITLE", Message: "is required: Shown on each page", Missing: true},
		{Input: "WORKERS", Message: `must be at least 1, not "0"`},
		{Input: "THEME", Message: `must be one of light, dark, not "blue"`},
		{Input: "DEBUG", Message: `must be true or false, not "maybe"`},
		{Input: "MAIL", Message: `must be a valid email, not "nobody"`},
		{Input: "RELAY", Message: "is required with MAIL", Missing: true},
		{Input: "TOKEN", Message: `must match ^t-\w+$`},
		{Input: "PIN", Message: "must have at least 6 characters"},
	})
}

func TestAnswersAreKeptAndSecretsApart(t *testing.T) {
	s := newShelf(t, files{"form.yaml": form})
	given := map[string]string{"TITLE": "007", "TOKEN": "t-1", "DEBUG": "Yes", "WORKERS": "5", "RELAY": "smtp://me:hush@mail"}
	first := s.load("form", nil, given)
	env := environment(first, "web")
	equal(t, "values", []string{env["TITLE"], env["DEBUG"], env["THEME"]}, []string{"007", "true", "light"})
	equal(t, "generated", regexp.MustCompile(`^[0-9a-f]{40} \w{32}$`).MatchString(env["SALT"]+" "+env["ADMIN"]), true)
	equal(t, "open answers", slices.Sorted(maps.Keys(first.App.Answers)), []string{"DEBUG", "TITLE", "WORKERS"})
	equal(t, "secrets", slices.Sorted(maps.Keys(first.App.Secrets)), []string{"ADMIN", "RELAY", "SALT", "TOKEN"})
	equal(t, "another instance has the same password", environment(s.load("form", nil, given), "web")["ADMIN"] == env["ADMIN"], false)

	second := s.load("form", first.App, map[string]string{"THEME": "dark", "WORKERS": "", "RELAY": "", "ADMIN": ""})
	env["THEME"], env["WORKERS"], env["RELAY"] = "dark", "2", "none"
	equal(t, "after an update", environment(second, "web"), env)

	s.write(files{"form.yaml": tiny})
	without := s.load("form", second.App, nil)
	equal(t, "secrets of inputs that are gone", without.App.Secrets, second.App.Secrets)
}

func TestWithoutASchemaTheVariablesAreTheInputs(t *testing.T) {
	s := newShelf(t, files{
		"plain/compose.yaml": `include: [part.yaml]
		services:
		  web:
		    image: nginx:${TAG:-${FALLBACK}} # ${COMMENT}
		    command: echo $$ESCAPED ${NAME:?who it is for} ${PRESET:?} ${COMPOSE_PROJECT_NAME}
		    env_file: web.env
		    environment: {API_TOKEN: }`,
		"plain/part.yaml": "services: {part: {image: $PART}}",
		"plain/web.env":   "A=${FROM_FILE}\nB='${LITERAL}'",
		"plain/.env":      "PRESET=set",
	})
	app, err := s.Find(t.Context(), "plain")
	must(t, err)
	equal(t, "inputs", app.inputNames(), []string{"TAG", "FALLBACK", "NAME", "PRESET", "API_TOKEN", "PART", "FROM_FILE"})
	equal(t, "a token is a secret", app.input("API_TOKEN").Secret, true)
	_, err = s.try("plain", nil, nil)
	equal(t, "missing", err.Error(), "the inputs of shelf/plain are missing or invalid:\n  NAME is required: who it is for")
	made := s.load("plain", nil, map[string]string{"NAME": "two words", "FALLBACK": "1", "PART": "redis", "FROM_FILE": "$NAME"})
	equal(t, "command", []string(made.Services["web"].Compose.Command), []string{"echo", "$ESCAPED", "two words", "set", "one"})
	equal(t, "the rest", []string{made.Services["web"].Image, made.Services["part"].Image, environment(made, "web")["A"]}, []string{"nginx:1", "redis", "$NAME"})
}
