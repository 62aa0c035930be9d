package catalog

import (
	"bytes"
	"embed"
	"io/fs"
	"os"
	"path/filepath"

	"tutti/internal/host/home"
)

// BuiltIn names the catalog that comes with tutti.
const BuiltIn = "builtin"

//go:embed builtin
var builtIn embed.FS

// unpackBuiltIn writes the apps out, where they are read like any others.
func (l *Library) unpackBuiltIn() (Catalog, error) {
	c := Catalog{Name: BuiltIn, Kind: Embedded, folder: filepath.Join(l.home.Catalogs(), BuiltIn)}
	unpacked, _ := os.ReadDir(c.folder) // there is none at first
	for _, file := range unpacked {
		if _, err := fs.Stat(builtIn, BuiltIn+"/"+file.Name()); err != nil && filepath.Ext(file.Name()) == ".yaml" {
			os.RemoveAll(filepath.Join(c.folder, file.Name())) // another release had it
		}
	}
	return c, fs.WalkDir(builtIn, BuiltIn, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file := filepath.Join(c.folder, entry.Name())
		content, err := builtIn.ReadFile(name)
		if present, _ := os.ReadFile(file); err != nil || bytes.Equal(present, content) {
			return err
		}
		return l.home.Explain(home.ReplaceFile(file, content))
	})
}
