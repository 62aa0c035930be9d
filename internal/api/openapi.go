package api

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"tutti/internal/api/live"
	"tutti/internal/core"
	"tutti/internal/host/background"
	"tutti/internal/stack"
)

var eventData = map[string]reflect.Type{
	eventStack: reflect.TypeFor[core.Outline](), eventService: reflect.TypeFor[ServiceEvent](), eventWhy: reflect.TypeFor[WhyEvent](),
	eventOperation: reflect.TypeFor[OperationEvent](), eventProjects: reflect.TypeFor[ProjectsEvent](), live.Removed: reflect.TypeFor[live.Topic](),
	eventReset: reflect.TypeFor[none](), eventSynced: reflect.TypeFor[none](),
}

var pathParams = map[string]string{
	"stack": "A stack's name; or where several have it, its id, or NAME@local for this machine's.", "id": "An operation's id.",
	"catalog": "A catalog's name.", "app": "An app's name.",
}

func (c *call) openAPI(none) error {
	data, err := json.Marshal(document(c.routes(), c.self.Version))
	if err != nil {
		return err
	}
	c.reply(mediaJSON, data)
	return nil
}

// document describes the routes of the port from their own types.
func document(routes []route, version string) *huma.OpenAPI {
	registry := huma.NewMapRegistry("#/components/schemas/", schemaName)
	doc := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "tutti", Version: version, Description: "Objects gain fields between releases. Secrets are hidden in every answer."},
		Components: &huma.Components{Schemas: registry, SecuritySchemes: map[string]*huma.SecurityScheme{
			"token": {Type: "http", Scheme: "bearer", Description: "`tutti ui --json` prints it."},
		}},
		Security: []map[string][]string{{"token": {}}},
	}
	bodies := map[reflect.Type]bool{}
	for _, r := range routes {
		if r.side != onSocket {
			bodies[r.body] = true
			doc.AddOperation(describe(r, registry))
		}
	}
	for name, schema := range registry.Map() {
		if schema.AdditionalProperties == false && !bodies[registry.TypeFromRef("#/components/schemas/"+name)] {
			schema.AdditionalProperties = nil
		}
	}
	return doc
}

// schemaName tells apart the types that two packages have one name for.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch t {
	case reflect.TypeFor[stack.Traffic]():
		return "NetworkBytes"
	case reflect.TypeFor[stack.Change]():
		return "FieldChange"
	case reflect.TypeFor[core.Summary]():
		return "StackSummary"
	}
	return huma.DefaultSchemaNamer(t, hint)
}

var pathParam = regexp.MustCompile(`\{(\w+)\}`)

func describe(r route, registry huma.Registry) *huma.Operation {
	schema := func(t reflect.Type) *huma.MediaType { return &huma.MediaType{Schema: registry.Schema(t, true, r.id)} }
	method, path, _ := strings.Cut(r.pattern, " ")
	result := &huma.Response{Description: "The result."}
	operation := &huma.Operation{Method: method, Path: prefix + path, OperationID: r.id, Summary: r.summary, Responses: map[string]*huma.Response{
		"200": result,
		"default": {Description: "A problem, as in RFC 9457.", Content: map[string]*huma.MediaType{
			"application/problem+json": schema(reflect.TypeFor[background.Problem]()),
		}},
	}}
	for _, match := range pathParam.FindAllStringSubmatch(path, -1) {
		operation.Parameters = append(operation.Parameters, &huma.Param{
			Name: match[1], In: "path", Required: true, Description: pathParams[match[1]], Schema: &huma.Schema{Type: huma.TypeString},
		})
	}
	for _, field := range paramFields(r.params) {
		param := &huma.Param{Name: field.Tag.Get("query"), In: "query", Required: field.Tag.Get("required") == "true", Description: field.Tag.Get("doc")}
		param.Schema = schema(field.Type).Schema
		param.Schema.Nullable = false
		operation.Parameters = append(operation.Parameters, param)
	}
	if r.body != nil && r.body != reflect.TypeFor[none]() {
		operation.RequestBody = &huma.RequestBody{Required: true, Content: map[string]*huma.MediaType{mediaJSON: schema(r.body)}}
	}
	switch {
	case r.media == mediaEvents:
		result.Description = "Server-sent events. Each has the whole state of one thing."
		result.Content = map[string]*huma.MediaType{r.media: {Schema: eventSchema(registry)}}
	case r.media != "":
		result.Content = map[string]*huma.MediaType{r.media: {}}
	case r.lasts:
		result.Description = "A series of these, one to a line; or as the data of server-sent events, of which the last is `end` or `problem`."
		result.Content = map[string]*huma.MediaType{background.MediaLines: schema(r.result), mediaEvents: schema(r.result)}
	default:
		result.Content = map[string]*huma.MediaType{mediaJSON: schema(r.result)}
	}
	return operation
}

func eventSchema(registry huma.Registry) *huma.Schema {
	all := &huma.Schema{}
	for _, name := range slices.Sorted(maps.Keys(eventData)) {
		all.OneOf = append(all.OneOf, &huma.Schema{Title: name, Type: huma.TypeObject, Required: []string{"event", "data"}, Properties: map[string]*huma.Schema{
			"id":    {Type: huma.TypeString},
			"event": {Type: huma.TypeString, Enum: []any{name}},
			"data":  registry.Schema(eventData[name], true, name),
		}})
	}
	return all
}
