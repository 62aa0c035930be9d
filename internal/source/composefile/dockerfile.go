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

	"tutti/internal/stack"
)

// buildStage is one FROM of a Dockerfile, with the images and stages that it starts from, copies from or mounts.
type buildStage struct {
	name    string
	sources []string
}

// dockerfileImages lists the images that the build of a target needs, as the Dockerfile spells them once its
// arguments are filled in. A fault in the Dockerfile is left for the builder to report.
func dockerfileImages(dockerfile, target string, args types.MappingWithEquals) []string {
	stages, images := readStages(dockerfile, args), map[string]bool{}
	// stageOf returns the key of the stage that a source means, or "" for an image. A FROM sees only earlier stages.
	stageOf := func(source string, among []buildStage) string {
		n, err := strconv.Atoi(source)
		if err != nil {
			n = slices.IndexFunc(among, func(s buildStage) bool { return strings.EqualFold(s.name, source) })
		}
		if n < 0 || n >= len(among) {
			return ""
		}
		return strconv.Itoa(n)
	}
	last := stageOf(cmp.Or(target, strconv.Itoa(len(stages)-1)), stages)
	if last == "" {
		return nil
	}
	stack.Reach([]string{last}, func(key string) (needed []string) {
		n, _ := strconv.Atoi(key) // stageOf has made it
		for i, source := range stages[n].sources {
			among := stages
			if i == 0 {
				among = stages[:n]
			}
			if source == "" || source == "scratch" {
				continue
			} else if other := stageOf(source, among); other != "" {
				needed = append(needed, other)
			} else {
				images[source] = true
			}
		}
		return needed
	})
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
