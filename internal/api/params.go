package api

import (
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"time"

	"tutti/internal/stack"
	"tutti/internal/text"
)

// paramFields lists the fields of a struct that have a `query` tag. The client, the router and the OpenAPI document go by them.
func paramFields(params reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(params), func(field reflect.StructField) bool { return field.Tag.Get("query") == "" })
}

// encodeParams is the reverse of bind, for any number of structs.
func encodeParams(all ...any) string {
	values := url.Values{}
	for _, params := range all {
		for _, field := range paramFields(reflect.TypeOf(params)) {
			name, value := field.Tag.Get("query"), reflect.ValueOf(params).FieldByIndex(field.Index)
			if value.IsZero() {
				continue
			}
			switch value := value.Interface().(type) {
			case []string:
				values[name] = value
			case string:
				values.Set(name, value)
			case time.Time:
				values.Set(name, value.Format(time.RFC3339Nano))
			default:
				data, _ := json.Marshal(value) // plain data always marshals
				values.Set(name, string(data))
			}
		}
	}
	return values.Encode()
}

// bind fills the struct that params points to from a URL's parameters.
func bind(values url.Values, params any) error {
	filled := reflect.ValueOf(params).Elem()
	for _, field := range paramFields(filled.Type()) {
		name := field.Tag.Get("query")
		if !values.Has(name) {
			continue
		}
		if err := parseInto(filled.FieldByIndex(field.Index).Addr().Interface(), values[name]); err != nil {
			return stack.Invalidf("the parameter %s cannot be %q: %v", name, text.Printable(values.Get(name)), err)
		}
	}
	return nil
}

func parseInto(field any, given []string) (err error) {
	expected := "a whole number"
	switch field := field.(type) {
	case *[]string:
		*field = given
	case *string:
		*field = given[0]
	case *bool:
		*field, err = strconv.ParseBool(given[0])
		expected = "true or false"
	case *int:
		*field, err = strconv.Atoi(given[0])
	case *int64:
		*field, err = strconv.ParseInt(given[0], 10, 64)
	case *time.Time:
		*field, err = time.Parse(time.RFC3339Nano, given[0])
		expected = "a time such as 2026-01-02T03:04:05Z"
	case **int:
		*field = new(int)
		**field, err = strconv.Atoi(given[0])
	default:
		return json.Unmarshal([]byte(given[0]), field)
	}
	if err != nil {
		return errors.New("give " + expected)
	}
	return nil
}

// checkNames refuses a parameter that the route does not have, where a typing error would widen what is meant.
func checkNames(values url.Values, params reflect.Type) error {
	var known []string
	for _, field := range paramFields(params) {
		known = append(known, field.Tag.Get("query"))
	}
	for name := range values {
		if !slices.Contains(known, name) {
			return stack.Invalidf("there is no parameter %q%s", text.Printable(name), text.Suggest(name, known))
		}
	}
	for i, field := range paramFields(params) {
		if field.Tag.Get("required") == "true" && values.Get(known[i]) == "" {
			return stack.Invalidf("the parameter %s is required", known[i])
		}
	}
	return nil
}
