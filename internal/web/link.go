package web

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strings"
)

// linker joins the page's modules into one script. Chromium fails the requests that wait for a connection whenever a
// network interface comes or goes, as one does with each container, so the page must load with only a few. A real
// bundler would need a build step, or double the binary; this knows only the forms of import and export that are used.
type linker struct {
	files fs.FS
	// linked holds the variable of each module, and "" for one that is being linked.
	linked    map[string]string
	script    strings.Builder
	statement *regexp.Regexp
}

func link(files fs.FS, entry string) (string, error) {
	l := &linker{files: files, linked: map[string]string{}}
	l.statement = regexp.MustCompile(`(?m)(^|[;}])(?:(import|export) ?(\{[^}]*\}|\w+)(?: ?from ?['"]([^'"]+)['"])?;|export (default )?((?:async )?(?:function|const|class))(?: (\w+))?)`)
	_, err := l.add(entry)
	return l.script.String(), err
}

// add writes a module as a function that returns its exports, after those that it imports.
func (l *linker) add(name string) (variable string, err error) {
	if variable, known := l.linked[name]; known && variable == "" {
		return "", fmt.Errorf("%s imports itself", name)
	} else if known {
		return variable, nil
	}
	l.linked[name] = ""
	source, err := fs.ReadFile(l.files, name)
	var exports []string
	body := l.statement.ReplaceAllStringFunc(string(source), func(text string) string {
		parts := l.statement.FindStringSubmatch(text)
		before, verb, names, from, declaration, declared := parts[1], parts[2], parts[3], parts[4], parts[6], parts[7]
		var other string
		if from == "preact" {
			from = "/vendor/preact.js"
		} else if from != "" {
			from = path.Join("/", path.Dir(name), from)
		}
		if from != "" && err == nil {
			other, err = l.add(from[1:])
		}
		switch {
		case parts[5] != "":
			exports = append(exports, "default: $default")
			return before + "const $default = " + declaration + " " + declared
		case declaration != "":
			exports = append(exports, declared)
			return before + declaration + " " + declared
		case verb == "import" && names[0] != '{':
			return before + "const " + names + " = " + other + ".default;"
		case verb == "import":
			return before + "const " + strings.ReplaceAll(names, " as ", ": ") + " = " + other + ";"
		}
		for entry := range strings.SplitSeq(strings.Trim(names, "{}"), ",") {
			words := strings.Fields(entry)
			exports = append(exports, words[len(words)-1]+": "+strings.TrimPrefix(other+"."+words[0], "."))
		}
		return before
	})
	variable = "$" + strings.NewReplacer("/", "_", ".", "_").Replace(name)
	fmt.Fprintf(&l.script, "const %s = (() => {\n%s\nreturn {%s};\n})();\n", variable, body, strings.Join(exports, ", "))
	l.linked[name] = variable
	return variable, err
}
