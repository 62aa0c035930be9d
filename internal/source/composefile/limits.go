package composefile

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The limits on a project. They hold over all of its files together, unless they say otherwise.
const (
	// MaxFileSize bounds each Compose file and env file.
	MaxFileSize = 8 << 20
	// MaxServices bounds the services, active or not.
	MaxServices = 5000
	// MaxDepth bounds the nesting of a document, and each chain of include or extends.
	MaxDepth = 100
	// MaxIncludes bounds the included projects.
	MaxIncludes = 10_000
	// MaxAliasFactor bounds how many times over aliases may multiply the values of a document.
	MaxAliasFactor = 100
	// MaxNodes bounds the keys and values after aliases, include, extends, env files and port ranges are expanded.
	MaxNodes = 1_000_000
	// MaxExpandedSize bounds their text, with the variables in it.
	MaxExpandedSize = 32 << 20
)

// maxTemplateCost bounds a line's length times its ${...} references: compose-go rescans the line for each.
const maxTemplateCost = 4 << 20

// size measures a piece of the model.
type size struct{ nodes, bytes int }

func (s size) plus(other size) size { return size{s.nodes + other.nodes, s.bytes + other.bytes} }

func sizeOf(value any) size {
	total := size{nodes: 1}
	switch v := value.(type) {
	case string:
		total.bytes = len(v)
	case []any:
		for _, item := range v {
			total = total.plus(sizeOf(item))
		}
	case tree:
		for key, item := range v {
			total = total.plus(size{1, len(key)}).plus(sizeOf(item))
		}
	}
	return total
}

// budget counts what a load has used of the limits.
type budget struct {
	used     size
	includes int
	services map[string]bool
}

// spend is called before the memory is taken.
func (b *budget) spend(s size) error {
	b.used = b.used.plus(s)
	return b.used.check()
}

func (s size) check() error {
	switch {
	case s.nodes > MaxNodes:
		return fmt.Errorf("the project expands to more than %d values; repeat less, or split it", MaxNodes)
	case s.bytes > MaxExpandedSize:
		return fmt.Errorf("the project expands to more than %d MiB of text; repeat less, or split it", MaxExpandedSize>>20)
	}
	return nil
}

func (r *reader) countServices(d *document) error {
	_, services := child(d.root, "services")
	for key := range pairs(services) {
		r.budget.services[key.Value] = true
		if len(r.budget.services) > MaxServices {
			return d.source.errorf(key.Line, "the project has more than %d services; split it", MaxServices)
		}
	}
	return nil
}

var portRange = regexp.MustCompile(`(\d{1,5})-(\d{1,5})(/\w+)?$`)

// spendOnPortRanges pays for the entry that each port of a range will become.
func (r *reader) spendOnPortRanges(model tree, where origins) error {
	const nodesPerPort = 5
	for at, service := range workloads(model) {
		for _, port := range listAt(service, "ports") {
			spec, _ := port.(string)
			if match := portRange.FindStringSubmatch(spec); match != nil {
				first, _ := strconv.Atoi(match[1])
				last, _ := strconv.Atoi(match[2])
				if err := r.budget.spend(size{nodes: max(0, last-first) * nodesPerPort}); err != nil {
					return where.errorf(at.to("ports", entry(spec)), "%v", err)
				}
			}
		}
	}
	return nil
}

// spendOnHooks pays for the copy of its service that each pre_start hook will inherit.
func (r *reader) spendOnHooks(model tree) error {
	for at, service := range workloads(model) {
		if hooks := listAt(service, "pre_start"); len(hooks) > 0 {
			whole, own := sizeOf(service), sizeOf(hooks)
			if err := r.budget.spend(size{(whole.nodes - own.nodes) * len(hooks), (whole.bytes - own.bytes) * len(hooks)}); err != nil {
				return r.origins.errorf(at.to("pre_start"), "%v", err)
			}
		}
	}
	return nil
}

func checkTemplateCost(template string) error {
	for line := range strings.Lines(template) {
		if references := strings.Count(line, "${"); references > 1 && references*len(line) > maxTemplateCost {
			return fmt.Errorf("%d variables are too many for a line this long; spread them over several lines", references)
		}
	}
	return nil
}
