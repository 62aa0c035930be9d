package image

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

const ignoreFile = ".dockerignore"

// digestFolder hashes what Docker would send of a folder, by the first of the ignore files that exists. Of a file's
// mode it takes only what Git keeps: whether it is executable.
func digestFolder(root string, ignoreFiles ...string) (string, error) {
	ignored, err := readIgnored(ignoreFiles)
	if err != nil {
		return "", err
	}
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return "", err
	}
	sum := sha256.New()
	err = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if path == root {
			return err
		}
		relative, _ := filepath.Rel(root, path) // it lies beneath
		switch skip, matchErr := ignored.MatchesOrParentMatches(relative); {
		case matchErr != nil:
			return matchErr
		case skip && entry.IsDir() && (err != nil || !mayTakeBack(ignored, relative)):
			return filepath.SkipDir
		case skip:
			return nil
		case err != nil:
			return err
		}
		description, err := describe(path, entry)
		if description != "" {
			fmt.Fprintf(sum, "%s\x00%s\x00", filepath.ToSlash(relative), description)
		}
		return err
	})
	return hex.EncodeToString(sum.Sum(nil)), err
}

// describe returns "" for a socket, pipe or device.
func describe(path string, entry fs.DirEntry) (string, error) {
	switch info, err := entry.Info(); {
	case err != nil:
		return "", err
	case info.IsDir():
		return "folder", nil
	case info.Mode()&fs.ModeSymlink != 0:
		destination, err := os.Readlink(path)
		return "link " + destination, err
	case info.Mode().IsRegular():
		digest, err := digestFile(path)
		return fmt.Sprintf("file %t %s", info.Mode()&0o100 != 0, digest), err
	}
	return "", nil
}

func digestFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), err
}

func readIgnored(files []string) (*patternmatcher.PatternMatcher, error) {
	for _, name := range files {
		content, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		var matcher *patternmatcher.PatternMatcher
		lines, err := ignorefile.ReadAll(bytes.NewReader(content))
		if err == nil {
			matcher, err = patternmatcher.New(lines)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return matcher, nil
	}
	return patternmatcher.New(nil)
}

// mayTakeBack reports whether a `!` pattern could match something in an ignored folder.
func mayTakeBack(ignored *patternmatcher.PatternMatcher, dir string) bool {
	return slices.ContainsFunc(ignored.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		if !pattern.Exclusion() {
			return false
		}
		parts := strings.Split(pattern.String(), "/")
		for i, name := range strings.Split(dir, "/") {
			if i == len(parts) || strings.Contains(parts[i], "**") {
				return true
			}
			if matched, _ := filepath.Match(parts[i], name); !matched {
				return false
			}
		}
		return true
	})
}
