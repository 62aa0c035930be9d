package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"path"
	"slices"
)

func (r release) archive(p platform, c contents) (file, error) {
	name := fmt.Sprintf("tutti_%s_%s_%s", r.version, p.os, p.arch)
	data, err := r.tarball("", under(name, slices.Concat(
		[]file{c.binary, {path: "LICENCES.txt", data: c.licences}}, c.documents, under("man/man1", c.pages...),
		under("completions/bash", c.bash), under("completions/zsh", c.zsh), under("completions/fish", c.fish),
	)...))
	return file{path: name + ".tar.gz", data: data}, err
}

// withFolders sorts files after the folders that hold them, whose paths end in a slash.
func withFolders(files []file) (entries []file) {
	byPath := map[string]file{}
	for _, f := range files {
		byPath[f.path] = f
		for dir := path.Dir(f.path); dir != "."; dir = path.Dir(dir) {
			byPath[dir+"/"] = file{path: dir + "/", executable: true}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byPath)) {
		entries = append(entries, byPath[name])
	}
	return entries
}

// tarball holds nothing of the machine that made it.
func (r release) tarball(prefix string, files []file) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, f := range withFolders(files) {
		header := &tar.Header{Name: prefix + f.path, Size: int64(len(f.data)), Mode: 0o644, ModTime: r.time, Uname: "root", Gname: "root", Format: tar.FormatGNU}
		if f.executable {
			header.Mode = 0o755
		}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.data); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return compress(out.Bytes()), err
}

func compress(data []byte) []byte {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestCompression) // the level is valid
	_, _ = w.Write(data)                                    // a buffer takes it all
	w.Close()
	return out.Bytes()
}
