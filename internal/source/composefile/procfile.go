package composefile

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"tutti/internal/stack"
)

const (
	procfileName = "Procfile"
	// The ports are foreman's: the first process type has 5000, and each further one 100 more.
	defaultBasePort, portStep = 5000, 100
	// releaseType runs at a deploy to Heroku. `heroku local` leaves it out.
	releaseType = "release"
)

// isProcfile goes by the name, as in Procfile.dev: the content of most is valid YAML too.
func isProcfile(file string) bool {
	name := strings.ToLower(filepath.Base(file))
	switch filepath.Ext(name) {
	case ".yaml", ".yml", ".json":
		return false
	}
	return strings.HasPrefix(name, "procfile") || strings.HasSuffix(name, ".procfile")
}

// processType is a line of a Procfile.
type processType struct {
	name, command string
	line          int
}

var procfileLine = regexp.MustCompile(`^([A-Za-z0-9_-]+)[ \t]*:(.*)$`)

// processTypes refuses a line that foreman would skip, since a process would then be missing in silence.
func (s *source) processTypes() (all []processType, _ error) {
	var found faults
	lines := map[string]int{}
	for i, line := range strings.Split(s.text, "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' || found.full() {
			continue
		}
		switch match := procfileLine.FindStringSubmatch(line); {
		case !isText(line):
			found.add(s.errorf(i+1, "%v", errNotUTF8))
		case match == nil:
			found.add(s.errorf(i+1, "this is not a process type; write NAME: COMMAND on one line, with only letters, digits, - and _ in the name, or start a comment with #"))
		case strings.TrimSpace(match[2]) == "":
			found.add(s.errorf(i+1, "%s has no command; write it after the colon", match[1]))
		case lines[match[1]] != 0:
			found.add(s.errorf(i+1, "%q is already set on line %d; keep one of the two", match[1], lines[match[1]]))
		default:
			all, lines[match[1]] = append(all, processType{match[1], strings.TrimSpace(match[2]), i + 1}), i+1
		}
	}
	if len(all) == 0 && found.err() == nil {
		return nil, stack.Invalidf("%s: the file has no process; write one as in `web: npm start`", shortPath(s.file))
	}
	return all, found.err()
}

// procfileDocuments reads a Procfile as the Compose file that means the same, with the Procfile's own lines.
func (r *reader) procfileDocuments(file string) ([]*document, error) {
	s, err := r.read(file)
	if err != nil {
		return nil, r.unreadable(nil, nil, file, err)
	} else if s.documents != nil {
		return s.documents, nil
	}
	processes, err := s.processTypes()
	if err != nil {
		return nil, err
	}
	port, err := strconv.Atoi(cmp.Or(r.env["PORT"], strconv.Itoa(defaultBasePort)))
	if err != nil || port < 1 || port > math.MaxUint16 {
		return nil, stack.Invalidf("%s", oneLinef("PORT is %q, which is no port; set it to a number from 1 to 65535, in .env or the environment", r.env["PORT"]))
	}
	for _, name := range []string{".foreman", ".overmind.env"} {
		if settings := filepath.Join(filepath.Dir(file), name); exists(settings) {
			r.warnings.add(shortPath(settings) + " is not read; set PORT in .env, and use -f, --env-file and --scale")
		}
	}
	services, total := &yaml.Node{Kind: yaml.MappingNode, Line: 1}, size{}
	for _, p := range processes {
		service := p.job()
		if p.name != releaseType {
			if port > math.MaxUint16 {
				return nil, s.errorf(p.line, "%s would get the port %d, which is too high; set a lower PORT", p.name, port)
			}
			service, port = p.service(port), port+portStep
		}
		for name := range r.fileVariables {
			if _, own := treeAt(service, "environment")[name]; !own {
				treeAt(service, "environment")[name] = nil
			}
		}
		if total = total.plus(sizeOf(service)); total.check() != nil {
			return nil, s.errorf(p.line, "%v", total.check())
		}
		services.Content = append(services.Content, nodeOf(p.name, p.line), nodeOf(service, p.line))
	}
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1, Content: []*yaml.Node{nodeOf("services", 1), services}}
	s.documents = []*document{{source: s, root: root, size: total, literal: true}}
	return s.documents, nil
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

func (p processType) job() tree {
	return tree{"command": p.command, "environment": tree{}, "profiles": []any{releaseType}, extensionKey: tree{"process": true, "job": string(stack.JobAlways)}}
}

func (p processType) service(port int) tree {
	extension := tree{"process": tree{"port": port}}
	listens, certain := p.listensOn(port)
	if endpoint := string(stack.TCP); certain || p.name == "web" {
		if p.name == "web" {
			endpoint = string(stack.HTTP)
		}
		extension["endpoints"] = tree{endpoint: tree{"port": listens}}
	}
	if certain {
		extension["ready"] = tree{"tcp": true}
	}
	// Watchers such as Tailwind's and esbuild's end when their input does.
	return tree{"command": p.command, "environment": tree{"PORT": strconv.Itoa(port)}, "stdin_open": true, extensionKey: extension}
}

var (
	// saysOnly matches the parts of a command that can name a port without listening on it.
	saysOnly = regexp.MustCompile(`\b(echo|printf)\s[^;&|]*|\s#.*`)
	usesPort = regexp.MustCompile(`\$\{?PORT\b`)
	setsPort = regexp.MustCompile(`(^|\s)PORT=[^$"]`)
	ownPort  = regexp.MustCompile(`(?:^|\s)(?:-p ?|--port[ =]|PORT=|(?:-b |--bind[ =]|runserver )(?:\S*:)?)(\d{2,5})(?:\s|$)`)
)

// listensOn returns the port that a process is expected on, and whether its command says so.
func (p processType) listensOn(given int) (port int, certain bool) {
	command := saysOnly.ReplaceAllString(p.command, "")
	if match := ownPort.FindStringSubmatch(command); match != nil && p.name == "web" && (!usesPort.MatchString(command) || strings.Contains(match[0], "PORT=")) {
		if port, _ = strconv.Atoi(match[1]); port > 0 && port <= math.MaxUint16 {
			return port, true
		}
	}
	return given, usesPort.MatchString(command) && !setsPort.MatchString(command)
}

// nodeOf writes a value as if it were on one line of a file.
func nodeOf(value any, line int) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: line}
	switch v := value.(type) {
	case tree:
		node.Kind = yaml.MappingNode
		for key, inner := range sorted(v) {
			node.Content = append(node.Content, nodeOf(key, line), nodeOf(inner, line))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, inner := range v {
			node.Content = append(node.Content, nodeOf(inner, line))
		}
	case string:
		node.Tag, node.Value = "!!str", v
	case nil:
		node.Tag = "!!null"
	default:
		node.Value = fmt.Sprint(v)
	}
	return node
}

var (
	singleQuoted = regexp.MustCompile(`^[^=:\n]*[=:]\s*'`)
	seemsToRefer = regexp.MustCompile(`^(?:export\s+)?([\w.-]+)[^#]*\$(?:\{|[A-Z][A-Z_]+\b)`)
	// Between double quotes, \$ is already a plain $.
	dollar, quotedDollar = strings.NewReplacer("$", "$$"), strings.NewReplacer(`\\`, `\\`, `\$`, `\$`, "$", "$$")
)

// withPlainDollars rewrites a statement of .env so that its value is taken as it is, as foreman, honcho and
// `heroku local` take it.
func (r *reader) withPlainDollars(statement string) string {
	if singleQuoted.MatchString(statement) {
		return statement
	}
	if match := seemsToRefer.FindStringSubmatch(statement); match != nil {
		r.warnings.add("a variable in the value of " + match[1] + " is not expanded beside a Procfile; write the value out, or put it in single quotes if it is meant so")
	}
	if quotedValue.MatchString(statement) {
		return quotedDollar.Replace(statement)
	}
	return dollar.Replace(statement)
}

func escapeDollars(leaf any) any {
	if written, ok := leaf.(string); ok {
		return dollar.Replace(written)
	}
	return leaf
}
