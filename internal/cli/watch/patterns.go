package watch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"
)

// patterns are in the syntax of .dockerignore, and start from a folder. Nil matches nothing.
type patterns struct {
	base string
	// mu guards matcher, which compiles its patterns on first use.
	mu      sync.Mutex
	matcher *patternmatcher.PatternMatcher
}

func newPatterns(base string, lines []string) (*patterns, error) {
	if len(lines) == 0 {
		return nil, nil
	}
	matcher, err := patternmatcher.New(lines)
	if err != nil {
		return nil, fmt.Errorf("one of the patterns %q is malformed: %w", lines, err)
	}
	return &patterns{base: base, matcher: matcher}, nil
}

// readPatterns reads the first of the files that exists.
func readPatterns(base string, files []string) (*patterns, error) {
	for _, name := range files {
		content, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		lines, err := ignorefile.ReadAll(strings.NewReader(string(content)))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return newPatterns(base, lines)
	}
	return nil, nil
}

// match reports whether a path, or a folder above it, matches.
func (p *patterns) match(path string) bool {
	if p == nil {
		return false
	}
	rest, ok := within(p.base, path)
	if !ok || rest == "" {
		return false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	matched, _ := p.matcher.MatchesOrParentMatches(rest) // the syntax was checked
	return matched
}

// matchAll reports whether a folder matches, and no `!` pattern could take back something in it.
func (p *patterns) matchAll(dir string) bool {
	if !p.match(dir) {
		return false
	}
	rest, _ := within(p.base, dir)
	return !slices.ContainsFunc(p.matcher.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		return pattern.Exclusion() && mayReach(pattern.String(), rest)
	})
}

func mayReach(pattern, dir string) bool {
	parts := strings.Split(pattern, "/")
	for i, name := range strings.Split(dir, "/") {
		if i == len(parts) || strings.Contains(parts[i], "**") {
			return true
		}
		if matched, _ := filepath.Match(parts[i], name); !matched {
			return false
		}
	}
	return true
}

// scratchNames are what Git, editors and tools keep beside the files that they work on.
var scratchNames = []string{
	".git", ".idea", ".DS_Store", "*~",
	".*.sw[pxon]", "4913", // Vim
	".#*", "#*#", // Emacs
	"*___jb_tmp___", "*___jb_old___", ".*.kate-swp", ".goutputstream-*", "*-go-tmp-umask",
}

func isScratch(relative string) bool {
	for name := range strings.SplitSeq(relative, "/") {
		for _, pattern := range scratchNames {
			if name == "" || pattern[0] != name[0] && pattern[0] != '*' || !mayEndAlike(pattern, name) {
				continue // nearly every name, at a fraction of the cost of a match
			}
			if matched, _ := filepath.Match(pattern, name); matched {
				return true
			}
		}
	}
	return false
}

func mayEndAlike(pattern, name string) bool {
	last := pattern[len(pattern)-1]
	return last == name[len(name)-1] || last == '*' || last == ']'
}
