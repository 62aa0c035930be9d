// Package web is the dashboard: its page, which is a client of the API like any other, and the gate in front of both.
package web

import (
	"crypto/sha256"
	"embed"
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

const assetsPath = "/assets/"

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
	"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

type site struct {
	// base has a digest of the files in it, so that browsers may keep them for good.
	base  string
	files map[string]string
	page  string
}

// built is made at the first request, so that no command pays for it.
var built = sync.OnceValue(func() site {
	assets, _ := fs.Sub(embedded, "assets") // the name is valid
	script, err := link(assets, "app.js")
	if err != nil {
		panic(err) // the binary was built from a broken page
	}
	read := func(name string) string {
		data, _ := fs.ReadFile(assets, name) // the binary itself can be read
		return string(data)
	}
	s := site{files: map[string]string{"app.js": script, "style.css": read("base.css") + read("pages.css")}}
	for _, name := range []string{"early.js", "icon.svg", "icon-trouble.svg", "vendor/LICENSES.txt"} {
		s.files[name] = read(name)
	}
	s.base = fmt.Sprintf("%s%.6x/", assetsPath, sha256.Sum256(fmt.Append(nil, s.files)))
	s.page = strings.ReplaceAll(pageHTML, "{assets}", s.base)
	return s
})

func setPolicies(header http.Header) {
	header.Set("Content-Security-Policy", policy)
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
	fmt.Fprint(w, built().page)
}

// mediaTypes does not depend on the machine's own table, as the mime package does.
var mediaTypes = map[string]string{".js": "text/javascript; charset=utf-8", ".css": "text/css; charset=utf-8", ".svg": "image/svg+xml", ".txt": "text/plain; charset=utf-8"}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	version, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, assetsPath), "/")
	content, found := built().files[name]
	if !found {
		refuse(w, r, http.StatusNotFound, "there is no such file")
		return
	}
	if assetsPath+version+"/" == built().base {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
	fmt.Fprint(w, content)
}
