package local

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tutti/internal/host/background"
)

// packSelf copies the running program into dir, with the loader and libraries that it links, so that it runs
// in an empty container and outlasts an upgrade. It returns the command that starts it where dir is mounted.
func packSelf(dir, mountedAt string) ([]string, error) {
	const program, loader = "tutti", "loader"
	if _, err := os.Stat(dir); err != nil {
		files, err := linkedFiles(program, loader)
		if err != nil {
			return nil, err
		}
		draft := dir + ".new"
		if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o700)); err != nil {
			return nil, err
		}
		for name, source := range files {
			if err := copyProgram(source, filepath.Join(draft, name)); err != nil {
				return nil, errors.Join(err, os.RemoveAll(draft))
			}
		}
		if err := os.Rename(draft, dir); err != nil {
			return nil, err
		}
	}
	if _, err := os.Stat(filepath.Join(dir, loader)); err != nil {
		return []string{filepath.Join(mountedAt, program)}, nil
	}
	return []string{filepath.Join(mountedAt, loader), "--library-path", mountedAt, filepath.Join(mountedAt, program)}, nil
}

// linkedFiles maps the names that the copies need to the files of this process.
func linkedFiles(program, loader string) (map[string]string, error) {
	files := map[string]string{program: background.Executable()}
	self, err := elf.Open(files[program])
	if err != nil {
		return nil, err
	}
	defer self.Close()
	i := slices.IndexFunc(self.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if i < 0 {
		return files, nil
	}
	interpreter, err := io.ReadAll(self.Progs[i].Open())
	if err != nil {
		return nil, err
	}
	files[loader] = string(bytes.TrimRight(interpreter, "\x00"))
	mapped, err := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(mapped)) {
		if start := strings.IndexByte(line, '/'); start >= 0 && strings.Contains(line, ".so") {
			path := strings.TrimSuffix(strings.TrimSpace(line[start:]), " (deleted)")
			if name := libraryName(path); name != "" {
				files[name] = path
			}
		}
	}
	return files, err
}

// libraryName is the name that programs ask for a library by, or "" for a file that is none.
func libraryName(path string) string {
	library, err := elf.Open(path)
	if err != nil {
		return ""
	}
	defer library.Close()
	names, _ := library.DynString(elf.DT_SONAME)
	return strings.Join(names, "")
}

func copyProgram(source, destination string) error {
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(destination, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o700)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
