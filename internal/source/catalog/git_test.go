package catalog

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestARepositoryBehindAPassword(t *testing.T) {
	s := newShelf(t, files{"compose/wiki.yaml": tiny})
	s.env = s.env.With("GIT_CONFIG_GLOBAL=/dev/null", "GIT_ASKPASS=", "no_proxy=127.0.0.1")
	folder := filepath.Join(s.root, "shelf")
	publish := func() {
		script := exec.Command("sh", "-ec", "git init -qb stable; git add .; git -c user.name=t -c user.email=t@example.com commit -qm Change; git update-server-info")
		script.Dir, script.Env = folder, s.env
		if out, err := script.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	publish()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hush" {
			w.Header().Set("WWW-Authenticate", `Basic realm="apps"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.FileServer(http.Dir(folder)).ServeHTTP(w, r)
	}))
	defer server.Close()
	with := func(password string) Addition {
		return Addition{Name: "team", Source: strings.Replace(server.URL, "//", "//me:"+password+"@", 1) + "/.git", Ref: "stable", Path: "compose"}
	}
	apps := func() int {
		listing, err := s.List(t.Context(), "team")
		must(t, err)
		shown, _ := json.Marshal(listing)
		equal(t, "the listing has the password", strings.Contains(string(shown), "hush"), false)
		return len(listing.Apps)
	}

	if _, err := s.Add(t.Context(), with("hushed")); err == nil || strings.Contains(err.Error(), "hush") {
		t.Fatalf("with a wrong password: %v", err)
	}
	_, err := s.Add(t.Context(), with("hush"))
	must(t, err)
	equal(t, "the origin", s.load("team/wiki", nil, nil).App.Origin, server.URL+"/.git")
	s.write(files{"compose/notes.yaml": tiny})
	publish()
	equal(t, "apps before an update", apps(), 1)
	_, err = s.Update(t.Context(), "team")
	must(t, err)
	server.Close()
	if _, err := s.Update(t.Context(), "team"); err == nil {
		t.Fatal("an update without a server has succeeded")
	}
	equal(t, "apps after a good update and a failed one", apps(), 2)
	checkouts, _ := os.ReadDir(s.checkout("team", ""))
	equal(t, "checkouts", len(checkouts), 1)
}
