package composefile

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var errShape = errors.New("this value has the wrong form; compare it with the Compose file reference")

// guard runs library code, which panics on some values of the wrong type.
func guard(run func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errShape
		}
	}()
	return run()
}

// stage is a step of compose-go's that changes a model in place.
type stage func(model tree) error

// inPlace adapts a step that also returns its model.
func inPlace(step func(tree) (tree, error)) stage {
	return func(model tree) error {
		_, err := step(model)
		return err
	}
}

// run takes a model through stages. Their errors seldom say where the error is, so a stage that fails is tried
// again on ever smaller pieces of the model.
func (o origins) run(model tree, stages ...stage) error {
	for _, s := range stages {
		if err := guard(func() error { return s(model) }); err != nil {
			return o.blame(model, s, err)
		}
	}
	return nil
}

func (o origins) blame(model tree, failing stage, err error) error {
	try := func(at path, value any) error { return guard(func() error { return failing(clone(nest(at, value))) }) }
	var found faults
	var narrow func(at path, value any, err error)
	narrow = func(at path, value any, err error) {
		narrowed := false
		for step, piece := range pieces(value) {
			again := try(at.to(step), piece)
			if again == nil {
				continue
			}
			// Definitions, a service's keys and a list's items stand alone. Elsewhere a piece may fail only for want
			// of its siblings, so it is to blame if they pass without it.
			key, isKey := step.(string)
			alone := !isKey || len(at) < 2 || len(at) == 2 && slices.Contains(sections[:2], keyOf(at[0]))
			if !alone {
				siblings := maps.Clone(treeAt(value))
				delete(siblings, key)
				if rest := try(at, siblings); !strings.Contains(err.Error(), cause(again)) || rest != nil && cause(rest) == cause(again) {
					break
				}
			}
			if narrow(at.to(step), piece, again); !alone || found.full() {
				return
			}
			narrowed = true
		}
		if !narrowed {
			found.add(each(o.errorf(at, "%s", explain(at, value, err)), func(f *fault) { f.followOn = f.followOn || o.itemHoldsCut(at) }))
		}
	}
	narrow(nil, model, err)
	return found.err()
}

func pieces(value any) iter.Seq2[any, any] {
	return func(yield func(step, piece any) bool) {
		for key, piece := range sorted(treeAt(value)) {
			if !yield(key, piece) {
				return
			}
		}
		list, _ := value.([]any)
		for i, piece := range list {
			if !yield(item(len(list)-i), piece) {
				return
			}
		}
	}
}

// nest builds the model that holds nothing but value.
func nest(at path, value any) tree {
	for _, step := range slices.Backward(at) {
		if key, ok := step.(string); ok {
			value = tree{key: value}
		} else {
			value = []any{value}
		}
	}
	return treeAt(value)
}

// libraryPrefix matches the ways in which compose-go and mapstructure spell a path ahead of a message.
var libraryPrefix = regexp.MustCompile(`^(decoding failed due to the following error\(s\):\s*|(error decoding )?'[^']*':? |(services|jobs|volumes|networks|secrets|configs)\.\S+:? )+`)

func cause(err error) string {
	first, _, _ := strings.Cut(libraryPrefix.ReplaceAllString(err.Error(), ""), "\n")
	return first
}

// explain rewords the library's complaint about a value, and adds the hint.
func explain(at path, value any, err error) string {
	problem := cause(err)
	_, isText := value.(string)
	switch field := at.lastKey(); {
	case errors.Is(err, errShape):
		return problem
	case strings.Contains(problem, "duration"):
		return fmt.Sprintf("%q is not a duration; write a number with its unit, as in 500ms, 30s or 1m30s", fmt.Sprint(value))
	case strings.HasPrefix(problem, "invalid size"), strings.HasPrefix(problem, "invalid suffix"), strings.Contains(problem, "ParseFloat") && field != "cpus":
		return fmt.Sprintf("%q is not a size; write it as in 512m or 2g", fmt.Sprint(value))
	case strings.Contains(problem, "strconv."):
		return fmt.Sprintf("%q is not a number that fits here; correct it", fmt.Sprint(value))
	case strings.Contains(problem, "invalid command line string"):
		return "the command cannot be split into words; close its quotes, or write it as a list: [sh, -c, \"...\"]"
	case strings.HasPrefix(problem, "cannot override"):
		return "this has another form than the value that it overrides; use the same form, or tag it !override"
	case strings.HasSuffix(problem, "mutually exclusive"), strings.HasSuffix(problem, "are exclusive"), strings.HasPrefix(problem, "conflicting"):
		return problem + "; keep one"
	case strings.HasSuffix(problem, "is missing a target port"), strings.HasSuffix(problem, "is missing a mount target"):
		return "target is missing; add it"
	case strings.HasSuffix(problem, "field Source must not be empty"):
		return "a bind mount needs a source; add it"
	case field == "extra_hosts":
		return problem + "; write HOST=ADDRESS"
	case field == "host_ip":
		return problem + "; write it as in 127.0.0.1"
	case field == "ssh":
		return problem + "; write default, or ID=PATH"
	case field == "ports" && isText:
		return problem + "; write [[IP:]HOST_PORT:]PORT[/PROTOCOL], as in 8080:80"
	case field == "volumes" && isText:
		return problem + "; write [SOURCE:]TARGET[:MODE], as in ./data:/data:ro"
	}
	return problem
}
