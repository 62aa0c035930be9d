package composefile

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"
)

// buildStage is one FROM of a Dockerfile, with the images and stages that it starts from, copies from or mounts.
type buildStage struct {
	name    string
	sources []string
}

// dockerfileImages lists the images that the build of a target needs, as the Dockerfile spells them once its
// arguments are filled in. An error in the Dockerfile is left for the builder to report.
func dockerfileImages(dockerfile, target string, args types.MappingWithEquals) []string {
	stages, images, seen := readStages(dockerfile, args), map[string]bool{}, map[int]bool{}
	// visit reports whether a source names a stage, and notes the images that this needs.
	var visit func(source string, among []buildStage) bool
	visit = func(source string, among []buildStage) bool {
		n, err := strconv.Atoi(source)
		if err != nil {
			n = slices.IndexFunc(among, func(s buildStage) bool { return strings.EqualFold(s.name, source) })
		}
		if n < 0 || n >= len(among) || seen[n] {
			return n >= 0 && n < len(among)
		}
		seen[n], among = true, stages[:n] // a FROM sees only earlier stages
		for _, inner := range stages[n].sources {
			if inner != "" && inner != "scratch" && !visit(inner, among) {
				images[inner] = true
			}
			among = stages
		}
		return true
	}
	visit(cmp.Or(target, strconv.Itoa(len(stages)-1)), stages)
	return slices.Sorted(maps.Keys(images))
}

func readStages(dockerfile string, args types.MappingWithEquals) (stages []buildStage) {
	// Only the arguments before the first FROM can be part of an image's name.
	globals := types.Mapping{}
	expand := func(word string) string {
		expanded, _ := template.SubstituteWithOptions(unquote.Replace(word), globals.Resolve, template.WithoutLogging) // it then names no image
		return expanded
	}
	for _, words := range instructions(dockerfile) {
		verb, rest := strings.ToUpper(words[0]), words[1:]
		var flags []string
		for len(rest) > 0 && strings.HasPrefix(rest[0], "--") {
			flags, rest = append(flags, rest[0]), rest[1:]
		}
		switch {
		case verb == "FROM" && len(rest) > 0:
			s := buildStage{sources: []string{expand(rest[0])}}
			if len(rest) == 3 {
				s.name = rest[2]
			}
			stages = append(stages, s)
		case verb == "ARG" && len(stages) == 0:
			for _, declaration := range rest {
				if name, fallback, has := strings.Cut(declaration, "="); args[name] != nil {
					globals[name] = *args[name]
				} else if has {
					globals[name] = expand(fallback)
				}
			}
		case (verb == "COPY" || verb == "RUN") && len(stages) > 0:
			s := &stages[len(stages)-1]
			for _, flag := range flags {
				for option := range strings.SplitSeq(strings.TrimPrefix(flag[2:], "mount="), ",") {
					if source, ok := strings.CutPrefix(unquote.Replace(option), "from="); ok {
						s.sources = append(s.sources, expand(source))
					}
				}
			}
		}
	}
	return stages
}

var (
	unquote         = strings.NewReplacer(`"`, "", "'", "")
	backtickEscapes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?i)\\A(#.*=.*\n)*# *escape *= *`") })
	heredoc         = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\d*<<-?["']?([A-Za-z_][\w.-]*)["']?$`) })
)

// instructions returns the words of each instruction, without comments and the bodies of here-documents, where a line
// of Python or SQL may well start with FROM.
func instructions(dockerfile string) (all [][]string) {
	dockerfile = decodeText([]byte(dockerfile))
	escape := `\`
	if backtickEscapes().MatchString(dockerfile) {
		escape = "`"
	}
	var joined strings.Builder
	var terminators []string
	for line := range strings.Lines(dockerfile) {
		trimmed := strings.TrimSpace(line)
		if len(terminators) > 0 {
			if trimmed == terminators[0] {
				terminators = terminators[1:]
			}
			continue
		}
		if trimmed == "" || trimmed[0] == '#' {
			continue
		}
		part, continues := strings.CutSuffix(strings.TrimRight(line, " \t\r\n"), escape)
		if joined.WriteString(part); continues {
			continue
		}
		words := strings.Fields(joined.String())
		joined.Reset()
		for _, word := range words {
			if match := heredoc().FindStringSubmatch(word); match != nil {
				terminators = append(terminators, match[1])
			}
		}
		all = append(all, words)
	}
	return all
}
