package stack

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

var everything = cmp.Exporter(func(reflect.Type) bool { return true })

// fill sets every field beneath v that keep allows. It does not use Fields, so it finds what that overlooks.
func fill(t interface{ Fatalf(string, ...any) }, v reflect.Value, word func() string, keep func() bool) {
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), word, keep)
	case reflect.Struct:
		for field, value := range v.Fields() {
			// x- keys reach no instance, and Compose's labels are made anew for each. A file's Local stays in its process.
			if field.Name != "Extensions" && field.Name != "CustomLabels" && field.Name != "Local" && field.IsExported() && keep() {
				fill(t, value, word, keep)
			}
		}
	case reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem()
		fill(t, element, word, keep)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf(word()).Convert(v.Type().Key()), element)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0), word, keep)
	case reflect.String:
		v.SetString(word())
	case reflect.Bool:
		v.SetBool(true)
	default:
		switch {
		case v.CanInt():
			v.SetInt(math.MinInt64 >> (64 - v.Type().Bits()))
		case v.CanUint():
			v.SetUint(math.MaxUint64 >> (64 - v.Type().Bits()))
		case v.CanFloat():
			v.SetFloat(0.1)
		default:
			t.Fatalf("the encoding has no form for %s", v.Type())
		}
	}
}

func fullService(t *testing.T) (s Service) {
	fill(t, reflect.ValueOf(&s).Elem(), func() string { return "x" }, func() bool { return true })
	return s
}

func roundTrip(t interface{ Fatalf(string, ...any) }, s Service) (back Service) {
	data, err := json.Marshal(s)
	if err == nil {
		err = json.Unmarshal(data, &back)
	}
	if err != nil {
		t.Fatalf("%v: %s", err, data)
	}
	return back
}

func TestEveryFieldSurvivesTheEncoding(t *testing.T) {
	s := fullService(t)
	if diff := cmp.Diff(s, roundTrip(t, s), everything); diff != "" {
		t.Error(diff)
	}
}

func TestAStoredServiceIsTheSameService(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var s Service
		fill(t, reflect.ValueOf(&s).Elem(), func() string { return rapid.StringN(0, 3, -1).Draw(t, "word") }, func() bool { return rapid.Bool().Draw(t, "set") })
		if back := roundTrip(t, s); back.Digest() != s.Digest() || DigestOf(back) != DigestOf(s) || len(Diff(&s, &back)) > 0 {
			t.Fatalf("%s", cmp.Diff(s, back, everything))
		}
	})
}

func TestEmptyIsKeptWhereItMeansSomething(t *testing.T) {
	var s Service
	s.Compose.Command, s.Compose.Entrypoint, s.Compose.Scale, s.Compose.Init = []string{}, []string{}, new(0), new(false)
	s.Compose.Environment = types.MappingWithEquals{"UNSET": nil, "EMPTY": new("")}
	s.Compose.Networks = map[string]*types.ServiceNetworkConfig{"default": nil}
	if diff := cmp.Diff(s, roundTrip(t, s), everything); diff != "" {
		t.Error(diff)
	}
}

func TestDecodingSkipsUnknownKeysAndNamesWrongTypes(t *testing.T) {
	var s Service
	if err := json.Unmarshal([]byte(`{"name": "a", "later": 1, "compose": {"later": []}}`), &s); err != nil || s.Name != "a" {
		t.Errorf("got %q, %v", s.Name, err)
	}
	for _, field := range []string{`"user": 1`, `"scale": "2"`, `"scale": 1.5`, `"ports": {}`, `"labels": []`, `"ports": [{"target": -1}]`} {
		key := strings.Split(field, `"`)[1]
		if err := json.Unmarshal([]byte(`{"compose": {`+field+`}}`), new(Service)); err == nil || !strings.HasPrefix(err.Error(), "compose: "+key+": ") {
			t.Errorf("%s: got %v", field, err)
		}
	}
}
