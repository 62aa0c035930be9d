package api

import "testing"

func TestAHintNamesFieldsAndNotFlags(t *testing.T) {
	for detail, want := range map[string]string{
		"pass --yes to delete all that, or leave out -v to keep it":     "pass `yes` to delete all that, or leave out `volumes` to keep it",
		"give this one another name with -p, or pass --yes":             "give this one another name with `name`, or pass `yes`",
		"so --index cannot go with stop; use `tutti restart --index 1`": "so `index` cannot go with stop; use `tutti restart --index 1`",
		`cannot run "mkdir -p a"; --index takes a number`:               "cannot run \"mkdir -p a\"; `index` takes a number",
		"3 | command: mkdir -p a":                                       "3 | command: mkdir -p a",
	} {
		if got := inFields(detail); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
