package catalog

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"tutti/internal/stack"
)

// readWritten reads an app of one file, which it puts into a folder.
func readWritten(t testing.TB, dir, content string) (*App, error) {
	dir, err := filepath.EvalSymlinks(dir)
	must(t, err)
	source := filepath.Join(dir, "form.yaml")
	must(t, os.WriteFile(source, []byte(content), 0o600))
	return new(Library).readApp(t.Context(), entry{name: "form", catalog: Catalog{Name: "shelf"}, source: source})
}

// checkAnswers fails unless answers are refused in printable words, or else stay as they are at the next install.
func checkAnswers(t *testing.T, app *App, given map[string]string) (variables map[string]string, errs []FieldError) {
	answers, variables, err := app.answer(map[string]string{}, given)
	if err != nil {
		refused(t, err, "shelf/form")
		invalid, _ := errors.AsType[*InputsError](err)
		if strings.Count(err.Error(), "\n") != len(invalid.Errors) || strings.ContainsFunc(strings.ReplaceAll(err.Error(), "\n", ""), unicode.IsControl) {
			t.Fatalf("%q is not one printable line an error", err)
		}
		return nil, invalid.Errors
	}
	for name, value := range variables {
		if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
			t.Fatalf("%s=%q can be no variable", name, value)
		}
	}
	kept, again, err := app.answer(answers, nil)
	if err != nil || !maps.Equal(kept, answers) || !maps.Equal(again, variables) {
		t.Fatalf("the answers %q became %q (%v)", answers, kept, err)
	}
	return variables, nil
}

func FuzzAnswers(f *testing.F) {
	f.Add("007", " 5.0 ", "Yes", "t-1", "six or more")
	f.Add("", "0", "maybe", "hush", "hush")
	f.Add("\x00", "1e3\x1b[2J", "\xff", "t-\n", "")
	app, err := readWritten(f, f.TempDir(), form)
	must(f, err)
	f.Fuzz(func(t *testing.T, title, workers, debug, token, pin string) {
		given := map[string]string{"TITLE": title, "WORKERS": workers, "DEBUG": debug, "TOKEN": token, "PIN": pin}
		variables, errs := checkAnswers(t, app, given)
		for _, field := range errs {
			if _, named := given[field.Input]; !named || app.input(field.Input).Secret && strings.Contains(field.Message, `, not "`) {
				t.Fatalf("%+v blames another input, or shows a secret", field)
			}
		}
		if errs != nil {
			return
		}
		equal(t, "texts", []string{variables["TITLE"], variables["TOKEN"], variables["PIN"]}, []string{title, token, pin})
		if n := variables["WORKERS"]; strings.Trim(n, digits) != "" || n[0] == '0' || variables["DEBUG"] != "true" && variables["DEBUG"] != "false" {
			t.Fatalf("got %q", variables)
		}
	})
}

// FuzzApp takes any file for an app. It is someone else's, so even a listing must survive it.
func FuzzApp(f *testing.F) {
	for _, seed := range []string{
		form, tiny, "\x00\x01\x00", "services: {a: {image: '${A:?why} ${B:-${C}} $$D'}}",
		"# slogan: s\n# port: 80\nservices: {a: {image: x, environment: [SERVICE_URL_A_80=/x, P=$SERVICE_PASSWORD_64_A, K=$SERVICE_SUPABASEANON_KEY], volumes: [{type: bind, source: ./a, target: /a, content: b}]}}",
		"x-tutti: {app: {inputs: {required: [B], properties: {A: {generate: hex, maxLength: 1}, B: {enum: [1, true, a]}}}}}\nservices: {a: {image: $A}}",
		"x-tutti: {app: {inputs: {properties: {A: {default: \"\\0\"}}}}}\nservices: {a: {image: x, environment: [A]}}",
	} {
		f.Add(seed, "1")
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, written, answer string) {
		app, err := readWritten(t, dir, written)
		if err != nil {
			refused(t, err, "form")
			return
		}
		given := map[string]string{}
		for _, input := range app.Inputs {
			if _, twice := given[input.Name]; twice || input.Name == "" {
				t.Fatalf("the inputs are %q", app.inputNames())
			}
			if given[input.Name] = answer; input.Generated { // a token that its key has not signed is replaced
				given[input.Name] = ""
			}
		}
		checkAnswers(t, app, nil)
		checkAnswers(t, app, given)
		if _, err := app.Preview(t.Context()); err != nil {
			if _, invalid := errors.AsType[*stack.InputError](err); !invalid {
				t.Fatalf("%v is not reported as the app's error", err)
			}
		}
	})
}
