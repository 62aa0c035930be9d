package main

import (
	"crypto/md5"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const control = `Package: tutti
Version: %s
Architecture: %s
Maintainer: %s
Installed-Size: %d
Recommends: ca-certificates
Suggests: docker.io | docker-ce, git
Section: admin
Priority: optional
Description: run a Compose file as host processes, containers or on Kubernetes
 It shows what will change, does not say "up" until that is true, and says why
 when it is not. Host processes need nothing else; containers need a Docker
 engine.
`

// deb has no scripts: an upgrade or a removal must leave running stacks, and users' state, alone.
func (r release) deb(p platform, c contents) (file, error) {
	version := strings.Replace(r.version, "-", "~", 1) // which sorts before the release itself
	changelog := fmt.Appendf(nil, "tutti (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n", version, r.version, r.maintainer, r.time.Format(time.RFC1123Z))
	files := slices.Concat(
		under("usr/bin", c.binary),
		under("usr/share/bash-completion/completions", c.bash),
		under("usr/share/zsh/vendor-completions", c.zsh),
		under("usr/share/fish/vendor_completions.d", c.fish),
		under("usr/share/doc/tutti", c.documents...),
		under("usr/share/doc/tutti", file{path: "copyright", data: c.licences}, file{path: "changelog.gz", data: compress(changelog)}),
	)
	for _, page := range c.pages {
		files = append(files, file{path: "usr/share/man/man1/" + page.path + ".gz", data: compress(page.data)})
	}

	var sums []byte
	for _, f := range files {
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(f.data), f.path)
	}
	kibibytes := 0
	for _, f := range withFolders(files) {
		kibibytes += max(1, (len(f.data)+1023)/1024)
	}
	about, aboutErr := r.tarball("./", []file{{path: "control", data: fmt.Appendf(nil, control, version, p.arch, r.maintainer, kibibytes)}, {path: "md5sums", data: sums}})
	data, dataErr := r.tarball("./", files)
	return file{
		path: fmt.Sprintf("tutti_%s_%s.deb", version, p.arch),
		data: r.ar(file{path: "debian-binary", data: []byte("2.0\n")}, file{path: "control.tar.gz", data: about}, file{path: "data.tar.gz", data: data}),
	}, errors.Join(aboutErr, dataErr)
}

// ar is the outer format of deb(5).
func (r release) ar(members ...file) []byte {
	out := []byte("!<arch>\n")
	for _, m := range members {
		out = fmt.Appendf(out, "%-16s%-12d%-6d%-6d%-8s%-10d`\n", m.path, r.time.Unix(), 0, 0, "100644", len(m.data))
		if out = append(out, m.data...); len(m.data)%2 == 1 {
			out = append(out, '\n')
		}
	}
	return out
}
