package main

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"tutti/internal/cli"
)

type file struct {
	path       string
	data       []byte
	executable bool
}

func under(dir string, files ...file) (moved []file) {
	for _, f := range files {
		f.path = path.Join(dir, f.path)
		moved = append(moved, f)
	}
	return moved
}

// contents are what an archive and a package both hold, each in its own places.
type contents struct {
	binary, bash, zsh, fish file
	pages, documents        []file
	licences                []byte
}

func (r release) gather(p platform, binary []byte) (contents, error) {
	root := cli.Commands()
	var bash, zsh, fish bytes.Buffer
	completionsErr := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true))
	documents, documentsErr := r.read("README.md", "CONTRIBUTING.md", "docs", "examples/hello", "examples/metronome")
	licences, licencesErr := r.licences(p)
	return contents{
		binary: file{path: "tutti", data: binary, executable: true},
		bash:   file{path: "tutti", data: bash.Bytes()}, zsh: file{path: "_tutti", data: zsh.Bytes()}, fish: file{path: "tutti.fish", data: fish.Bytes()},
		pages: r.pages(root), documents: documents, licences: licences,
	}, errors.Join(completionsErr, documentsErr, licencesErr)
}

// read returns files and folders of the repository, without hidden files such as someone's .env.
func (r release) read(names ...string) (files []file, err error) {
	repository := os.DirFS(r.root)
	for _, name := range names {
		err = errors.Join(err, fs.WalkDir(repository, name, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.Contains(path, "/.") {
				return err
			}
			data, err := fs.ReadFile(repository, path)
			files = append(files, file{path: path, data: data})
			return err
		}))
	}
	return files, err
}
