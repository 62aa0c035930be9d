package api

import (
	"encoding/json"
	"net/url"
	"strconv"
	"time"

	"tutti/internal/core"
	"tutti/internal/target"
)

// query is the parameters of a client's URL.
type query struct{ url.Values }

func newQuery() *query { return &query{url.Values{}} }

func (q *query) setFlag(key string, on bool) *query {
	if on {
		q.Set(key, "true")
	}
	return q
}

func (q *query) setNumber(key string, n int64) *query {
	q.Set(key, strconv.FormatInt(n, 10))
	return q
}

func (q *query) setTime(key string, t time.Time) *query {
	if !t.IsZero() {
		q.Set(key, t.Format(time.RFC3339Nano))
	}
	return q
}

func setJSON[T any](q *query, key string, value *T) *query {
	if value != nil {
		data, _ := json.Marshal(value) // plain data always marshals
		q.Set(key, string(data))
	}
	return q
}

func (q *query) setConnection(connection *target.Connection) *query {
	return setJSON(q, "engine", connection)
}

func (q *query) setSelection(selection core.Selection) *query {
	q.Values["service"] = selection.Services
	return q.setNumber("index", int64(selection.Index))
}
