// Package web is the dashboard: its page, which is a client of the API like any other, and the gate in front of both.
package web

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
)

//go:embed assets
var embedded embed.FS

//go:embed page.html
var pageHTML string

// earlyScript is part of the document, since it has to run when no other file arrives.
//
//go:embed assets/early.js
var earlyScript string

const assetsPath = "/assets/"

var policy = sync.OnceValue(func() string {
	sum := sha256.Sum256([]byte(earlyScript))
	return "default-src 'none'; script-src 'self' 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'; style-src 'self'; img-src 'self'; " +
		"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
})

// assetsURL has a digest of the files in it, so that browsers may keep them for good. It is worked out at the first
// request, so that no command pays for it.
var assetsURL = sync.OnceValue(func() string {
	sum := sha256.New()
	_ = fs.WalkDir(embedded, ".", func(name string, _ fs.DirEntry, _ error) error {
		content, _ := embedded.ReadFile(name) // a folder has none
		fmt.Fprintf(sum, "%s %d %s", name, len(content), content)
		return nil
	})
	return fmt.Sprintf("%s%.6x/", assetsPath, sum.Sum(nil))
})

func setPolicies(header http.Header) {
	header.Set("Content-Security-Policy", policy())
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-Frame-Options", "DENY")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
}

// servePage writes the one document that all addresses share.
func servePage(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	challenge(w, status)
	w.WriteHeader(status)
	fmt.Fprint(w, strings.NewReplacer("{assets}", assetsURL(), "{early}", earlyScript).Replace(pageHTML))
}

// mediaTypes does not depend on the machine's own table, as the mime package does.
var mediaTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml", ".txt": "text/plain; charset=utf-8"}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	version, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, assetsPath), "/")
	content, err := embedded.ReadFile("assets/" + name)
	if err != nil {
		refuse(w, r, http.StatusNotFound, "there is no such file")
		return
	}
	if assetsPath+version+"/" == assetsURL() {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
	_, _ = w.Write(content) // the browser has gone
}
