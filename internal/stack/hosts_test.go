package stack

import (
	"encoding/json"
	"testing"
)

func TestOneHostIsStoredAndComparedAsText(t *testing.T) {
	for written, want := range map[string][2]string{
		`"a"`: {`"a"`, "a"}, `["a", "", "a"]`: {`"a"`, "a"}, `["b", "a"]`: {`["b","a"]`, `["b" "a"]`}, `""`: {`""`, ""}, `null`: {`""`, ""},
	} {
		var e Exposure
		if err := json.Unmarshal([]byte(`{"host": `+written+`}`), &e); err != nil {
			t.Fatal(err)
		}
		stored, err := json.Marshal(e.Hosts)
		if got := [2]string{string(stored), Flatten("web", e)["web.host"]}; err != nil || got != want {
			t.Errorf("%s: got %q and %v, want %q", written, got, err, want)
		}
	}
}
