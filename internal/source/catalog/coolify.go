package catalog

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/source/composefile"
	"tutti/internal/stack"
)

// template is what a file says in the dialect of Coolify's templates.
type template struct {
	// coolify is set if it says anything. Only then does it get Coolify's defaults.
	coolify bool
	// headed is set if it has Coolify's header, and so was written for Coolify and nothing else.
	headed   bool
	services []string
	sites    []*site
}

var headerLine = regexp.MustCompile(`^#\s*(documentation|slogan|category|tags|logo|port)\s*:(.*)$`)

// readHeader returns the `# key: value` comments that a file starts with.
func readHeader(text string) map[string]string {
	header := map[string]string{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if match := headerLine.FindStringSubmatch(line); match != nil {
			header[match[1]] = strings.TrimSpace(match[2])
		} else if line != "" && line != "---" && line[0] != '#' {
			break
		}
	}
	return header
}

func readTemplate(app *composefile.App, header map[string]string) *template {
	services := mapping(app.Model["services"])
	t := &template{headed: header["slogan"] != "", services: app.Services}
	for _, name := range t.services {
		service := mapping(services[name])
		t.coolify = t.coolify || service[excludeKey] != nil || slices.ContainsFunc(list(service["volumes"]), func(mount any) bool {
			return slices.ContainsFunc(mountKeys, func(key string) bool { return mapping(mount)[key] != nil })
		})
	}
	t.coolify = t.coolify || t.headed || slices.ContainsFunc(app.Variables, func(v composefile.AppVariable) bool {
		return generatedName.MatchString(v.Name) || addressName.MatchString(v.Name)
	})
	if t.coolify {
		port, _ := strconv.Atoi(header["port"])
		t.findSites(app, port)
	}
	return t
}

var generatedName = regexp.MustCompile(`^SERVICE_(PASSWORD|PASSWORDWITHSYMBOLS|BASE64|REALBASE64|HEX|USER|LOWERCASEUSER|SUPABASEANON|SUPABASESERVICE)(?:_(32|64|128))?_.+$`)

// generatorFor follows Coolify's generateEnvValue, in which BASE64 is plain text.
func generatorFor(name string) generator {
	match := generatedName.FindStringSubmatch(name)
	if match == nil {
		return nil
	}
	const userLength = 16
	length, _ := strconv.Atoi(match[2])
	switch length = cmp.Or(length, defaultLength); match[1] {
	case "PASSWORDWITHSYMBOLS":
		return randomText(alphanumeric+symbols, length)
	case "REALBASE64":
		return randomBase64(length)
	case "HEX":
		return randomText(hexDigits, length)
	case "USER":
		return randomText(lowerCase+strings.ToUpper(lowerCase), userLength)
	case "LOWERCASEUSER":
		return randomText(lowerCase, userLength)
	case "SUPABASEANON":
		return supabaseToken("anon")
	case "SUPABASESERVICE":
		return supabaseToken("service_role")
	}
	return randomText(alphanumeric, length)
}

// inputFor returns the input that a variable stands for, or the zero value if tutti fills it in. special is set on
// one that only Coolify's names make.
func (t *template) inputFor(v composefile.AppVariable) (input Input, special bool) {
	input = plainInput(v)
	if !t.coolify {
		return input, false
	}
	if generate := generatorFor(v.Name); generate != nil {
		return Input{Name: v.Name, Type: typeString, Secret: true, Generated: true, generate: generate}, true
	}
	if name, _, ok := parseAddress(v.Name); ok {
		return Input{Name: urlPrefix + name, Type: typeString, Description: "The URL that people reach it by, if not the one that tutti gives it."}, true
	}
	if _, known := t.serviceNames()[v.Name]; known {
		return Input{}, false
	}
	// Coolify takes what follows :? for a default, and makes any default that of every use.
	if t.headed && v.Reason != "" && !readsAsMessage.MatchString(v.Reason) {
		input.Default, input.Description = &v.Reason, ""
	}
	input.leftToFile = !v.Required && (!v.Bare || v.Preset) || strings.Contains(stack.Value(input.Default), "$")
	return input, false
}

// readsAsMessage keeps the words of an author who meant :? as Compose does from becoming, say, a password.
var readsAsMessage = regexp.MustCompile(`(?i)\s|required|needed|missing|unset|error`)

func variableForm(service string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(service))
}

func (t *template) serviceNames() map[string]string {
	names := map[string]string{}
	for _, service := range t.services {
		names["SERVICE_NAME_"+variableForm(service)] = service
	}
	return names
}

// A file is looked at here before its schema has passed it, so anything may be of another shape.

func mapping(value any) composefile.Model {
	m, _ := value.(composefile.Model)
	return m
}

func list(value any) []any {
	l, _ := value.([]any)
	return l
}

func str(value any) string {
	s, _ := value.(string)
	return s
}

// section returns the mapping under a key, and makes it if there is none. What is written to one of another shape
// is lost, and the schema then refuses that.
func section(parent composefile.Model, key string) composefile.Model {
	if parent[key] == nil {
		parent[key] = composefile.Model{}
	}
	if m := mapping(parent[key]); m != nil {
		return m
	}
	return composefile.Model{}
}

// environmentOf returns a service's variables from either of their forms.
func environmentOf(service composefile.Model) map[string]string {
	variables := map[string]string{}
	for name, value := range mapping(service["environment"]) {
		variables[name] = str(value)
	}
	for _, entry := range list(service["environment"]) {
		name, value, _ := strings.Cut(str(entry), "=")
		variables[name] = value
	}
	return variables
}

// passVariable gives a service the variable of that name.
func passVariable(service composefile.Model, name string) {
	entries, isList := service["environment"].([]any)
	if !isList {
		section(service, "environment")[name] = nil
		return
	}
	entries = slices.DeleteFunc(entries, func(entry any) bool { return strings.HasPrefix(str(entry)+"=", name+"=") })
	service["environment"] = append(entries, name)
}
