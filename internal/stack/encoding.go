package stack

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
)

// A service is stored, sent and compared in an encoding of tutti's own, because compose-go's JSON does not
// decode back and changes between releases. The encoding names fields by their keys in the Compose file,
// ignores custom marshallers and leaves zero values out, so a field that a later library adds changes nothing.

// MarshalJSON writes the service in tutti's encoding.
func (s Service) MarshalJSON() ([]byte, error) { return json.Marshal(encode(reflect.ValueOf(s))) }

// UnmarshalJSON reads what MarshalJSON wrote. Keys that this release does not know are skipped.
func (s *Service) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return err
	}
	return decode(tree, reflect.ValueOf(s).Elem())
}

// Field is a struct field under its key in the file.
type Field struct {
	Key   string
	Index []int
}

var fieldCache sync.Map

// Fields lists the fields of a struct type that the encoding covers, with embedded structs flattened.
func Fields(t reflect.Type) []Field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]Field)
	}
	var fields []Field
	for _, f := range reflect.VisibleFields(t) {
		tag, ok := f.Tag.Lookup("yaml")
		if !ok {
			tag = f.Tag.Get("json")
		}
		key, _, _ := strings.Cut(tag, ",")
		if f.Anonymous || !f.IsExported() || key == "-" || key == "#extensions" {
			continue
		}
		if key == "" {
			key = strings.ToLower(f.Name)
		}
		fields = append(fields, Field{Key: key, Index: f.Index})
	}
	fieldCache.Store(t, fields)
	return fields
}

// SetFields lists the keys that are set in a part of a Compose file, in the order of its struct.
func SetFields(part any) []string {
	value := reflect.ValueOf(part)
	var keys []string
	for _, field := range Fields(value.Type()) {
		v := value.FieldByIndex(field.Index)
		if empty := (v.Kind() == reflect.Map || v.Kind() == reflect.Slice) && v.Len() == 0; !empty && !v.IsZero() {
			keys = append(keys, field.Key)
		}
	}
	return keys
}

func encode(v reflect.Value) any {
	switch v.Kind() {
	case reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		return encode(v.Elem())
	case reflect.Struct:
		object := map[string]any{}
		for _, f := range Fields(v.Type()) {
			if field := v.FieldByIndex(f.Index); !omitted(f.Key, field) {
				object[f.Key] = encode(field)
			}
		}
		return object
	case reflect.Map:
		object := make(map[string]any, v.Len())
		for key, value := range v.Seq2() {
			object[key.String()] = encode(value)
		}
		return object
	case reflect.Slice:
		list := make([]any, v.Len())
		for i := range list {
			list[i] = encode(v.Index(i))
		}
		return list
	}
	switch {
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return v.Uint()
	case v.CanFloat():
		return json.Number(strconv.FormatFloat(v.Float(), 'g', -1, v.Type().Bits()))
	case v.Kind() == reflect.Bool:
		return v.Bool()
	}
	return v.String()
}

// omitted treats empty as absent, except that an empty command or entrypoint clears the image's.
func omitted(key string, v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Map, reflect.Slice:
		return v.IsNil() || v.Len() == 0 && key != "command" && key != "entrypoint"
	case reflect.Struct:
		for _, f := range Fields(v.Type()) {
			if !omitted(f.Key, v.FieldByIndex(f.Index)) {
				return false
			}
		}
		return true
	}
	return v.IsZero()
}

func decode(tree any, v reflect.Value) error {
	if tree == nil {
		return nil
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		return decode(tree, v.Elem())
	}
	switch value := tree.(type) {
	case map[string]any:
		if v.Kind() == reflect.Struct || v.Kind() == reflect.Map {
			return decodeObject(value, v)
		}
	case []any:
		if v.Kind() == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), len(value), len(value)))
			for i, item := range value {
				if err := decode(item, v.Index(i)); err != nil {
					return err
				}
			}
			return nil
		}
	case json.Number:
		return decodeNumber(string(value), v)
	case string, bool:
		if scalar := reflect.ValueOf(value); scalar.Kind() == v.Kind() {
			v.Set(scalar.Convert(v.Type()))
			return nil
		}
	}
	return fmt.Errorf("cannot read a %T as %s", tree, v.Type())
}

func decodeObject(object map[string]any, v reflect.Value) error {
	if v.Kind() == reflect.Struct {
		for _, f := range Fields(v.Type()) {
			if err := decode(object[f.Key], v.FieldByIndex(f.Index)); err != nil {
				return fmt.Errorf("%s: %w", f.Key, err)
			}
		}
		return nil
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), len(object)))
	for key, item := range object {
		element := reflect.New(v.Type().Elem()).Elem()
		if err := decode(item, element); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		v.SetMapIndex(reflect.ValueOf(key).Convert(v.Type().Key()), element)
	}
	return nil
}

func decodeNumber(number string, v reflect.Value) error {
	switch {
	case v.CanInt():
		n, err := strconv.ParseInt(number, 10, v.Type().Bits())
		v.SetInt(n)
		return err
	case v.CanUint():
		n, err := strconv.ParseUint(number, 10, v.Type().Bits())
		v.SetUint(n)
		return err
	case v.CanFloat():
		n, err := strconv.ParseFloat(number, v.Type().Bits())
		v.SetFloat(n)
		return err
	}
	return fmt.Errorf("cannot read a number as %s", v.Type())
}
