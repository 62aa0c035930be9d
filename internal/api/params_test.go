package api

import (
	"cmp"
	"net/url"
	"reflect"
	"testing"
	"time"

	"tutti/internal/target"
)

func TestTheRouterReadsTheParametersThatTheClientWrites(t *testing.T) {
	type params struct {
		logParams
		commandRef
	}
	for _, sent := range []params{{}, {
		logParams{selectionParams{[]string{"a", "b&c"}, 2}, periodParams{Since: time.Unix(1, 2).UTC()}, new(0), true, false, "op"},
		commandRef{Engine: &target.Connection{Host: "unix:///a b"}, HostOnly: true},
	}} {
		var read params
		values, err := url.ParseQuery(encodeParams(sent.logParams, sent.commandRef))
		if err := cmp.Or(err, bind(values, &read)); err != nil || !reflect.DeepEqual(read, sent) {
			t.Errorf("sent %+v, read %+v and %v", sent, read, err)
		}
	}
}
