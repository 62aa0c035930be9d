// Package wire works out what tutti supplies to a service: the values of its references and of the resources
// that it depends on, and the relays that its containers need to reach them. It does no I/O.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tutti/internal/resource"
	"tutti/internal/stack"
	"tutti/internal/text"
)

// Parse splits a value into text and references. A service's name may hold dots, so the longest of the known
// names that fits is taken.
func Parse(value string, names []string) (stack.Template, error) {
	template := stack.Template{}
	for value != "" {
		before, rest, opened := strings.Cut(value, "{{")
		// In JSON, a reference may come right after a brace.
		for opened && strings.HasPrefix(rest, "{") {
			before, rest = before+"{", rest[1:]
		}
		if before != "" {
			template = append(template, stack.Part{Text: before})
		}
		if !opened {
			break
		}
		inside, after, closed := strings.Cut(rest, "}}")
		if !closed {
			return nil, errors.New("a {{ is never closed; text that is meant as it is belongs under `environment`")
		}
		part, err := parseReference(strings.TrimSpace(inside), names)
		if err != nil {
			return nil, err
		}
		template, value = append(template, part), after
	}
	return template, nil
}

func parseReference(reference string, names []string) (stack.Part, error) {
	var part stack.Part
	for _, name := range names {
		if path, ok := strings.CutPrefix(reference, name+"."); ok && path != "" && len(name) > len(part.Name) {
			part = stack.Part{Name: name, Path: path}
		}
	}
	switch name, _, _ := strings.Cut(reference, "."); {
	case part.Name != "":
		return part, nil
	case name == "" || strings.ContainsAny(name, " \t\n"):
		return part, fmt.Errorf("{{%s}} is no reference; text that is meant as it is belongs under `environment`", reference)
	case slices.Contains(names, name):
		return part, fmt.Errorf("{{%s}} does not say what it wants of %s; write it as in {{%s.url}}", reference, name, name)
	default:
		return part, fmt.Errorf("{{%s}}: no service is named %q%s", reference, name, text.Suggest(name, names))
	}
}

var addressFields = []string{"host", "port", "url"}

// Check says what is wrong with asking a service for a part, as far as its spec tells.
func Check(part stack.Part, spec *stack.Service) error {
	if spec.Provider != nil {
		return checkOutput(part, resource.OutputNames(spec.Provider))
	}
	_, _, err := endpointOf(part, spec)
	return err
}

// Withheld reports whether a template needs credentials of a bucket that is in a cloud. Its variable is then not
// supplied, so that one file serves with both kinds of bucket, and the user's own credentials can take its place.
func Withheld(template stack.Template, find func(name string) *stack.Service) bool {
	return slices.ContainsFunc(template, func(part stack.Part) bool { return part.Name != "" && resource.Withholds(find(part.Name), part.Path) })
}

func checkOutput(part stack.Part, outputs []string) error {
	if outputs == nil || slices.Contains(outputs, part.Path) {
		return nil
	}
	return fmt.Errorf("%s: %s has no output %q%s", part, part.Name, part.Path, text.Suggest(part.Path, outputs))
}

// endpointOf finds the endpoint that a part names, and which field of its address is wanted.
func endpointOf(part stack.Part, spec *stack.Service) (endpoint, field string, err error) {
	names := spec.EndpointNames()
	endpoint, field, named := strings.Cut(part.Path, ".")
	if !named {
		endpoint, field = "", part.Path
	}
	switch {
	case len(names) == 0:
		err = fmt.Errorf("%s has no endpoint; declare one under its x-tutti.endpoints, as in {http: {port: 8080}}", part.Name)
	case named && !slices.Contains(names, endpoint):
		err = fmt.Errorf("%s has no endpoint %q%s", part.Name, endpoint, text.Suggest(endpoint, names))
	case !named && slices.Contains(names, field) && !slices.Contains(addressFields, field):
		err = fmt.Errorf("that is an endpoint; write {{%s.%s.url}}, or .host or .port", part.Name, field)
	case !slices.Contains(addressFields, field):
		err = fmt.Errorf("an address has no %q%s", field, text.Suggest(field, addressFields))
	case !named && len(names) > 1:
		err = fmt.Errorf("%s has the endpoints %s; name one, as in {{%s.%s.%s}}", part.Name, text.List(names), part.Name, names[0], field)
	default:
		return cmp.Or(endpoint, names[0]), field, nil
	}
	return "", "", fmt.Errorf("%s: %w", part, err)
}
