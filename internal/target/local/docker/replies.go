package docker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"regexp"
	"strings"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/api/types/system"
)

// The client library parses addresses and ports strictly, and fails a whole reply over one value. Engines before 29
// store what they are given, such as the gateway fd05::1/64 or the port 9091-9092/tcp, and Podman writes a missing
// gateway as "<nil>". So someone else's network could fail every listing.

// strictReplies gives the type of each reply that holds an address or a port, by the end of its path.
var strictReplies = map[string]reflect.Type{
	"info":            reflect.TypeFor[system.Info](),
	"networks":        reflect.TypeFor[[]network.Summary](),
	"networks/":       reflect.TypeFor[network.Inspect](),
	"containers/json": reflect.TypeFor[[]container.Summary](),
	"containers/":     reflect.TypeFor[container.InspectResponse](),
}

var strictPath = regexp.MustCompile(`/v1\.\d+/(?:(info|networks|containers/json)|(networks/)[^/]+|(containers/)[^/]+/json)$`)

// podmanCauses are what Podman reports as its own failure, with the status that Docker gives them.
var podmanCauses = map[string]int{
	"that name is already in use":    http.StatusConflict,
	"network is being used":          http.StatusConflict,
	"image is in use by a container": http.StatusConflict,
	// It went in the middle of the call.
	"no such container":                  http.StatusNotFound,
	"container has already been removed": http.StatusNotFound,
}

func fixReply(request *http.Request, reply *http.Response) error {
	match := strictPath.FindStringSubmatch(request.URL.Path)
	strict := match != nil && request.Method == http.MethodGet && reply.StatusCode == http.StatusOK
	if !strict && reply.StatusCode != http.StatusInternalServerError {
		return nil
	}
	body, err := io.ReadAll(reply.Body)
	if reply.Body.Close(); err != nil {
		return err
	}
	var failure struct{ Cause string }
	if strict {
		body = decodable(body, strictReplies[cmp.Or(match[1:]...)])
	} else if json.Unmarshal(body, &failure) == nil && podmanCauses[failure.Cause] != 0 {
		reply.StatusCode = podmanCauses[failure.Cause]
	}
	reply.Body, reply.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return nil
}

// decodable rewrites JSON so that it decodes into a type. An address loses its mask, a range of ports is spelled
// out, and any other value that does not fit is left out. What is no JSON stays, for the caller to report.
func decodable(data json.RawMessage, into reflect.Type) json.RawMessage {
	if fits(data, into) || !json.Valid(data) {
		return data
	}
	for into.Kind() == reflect.Pointer {
		into = into.Elem()
	}
	var word string
	var list []json.RawMessage
	var object map[string]json.RawMessage
	switch kind := into.Kind(); {
	case json.Unmarshal(data, &word) == nil:
		if address, _, _ := strings.Cut(word, "/"); fits(encode(address), into) {
			return encode(address)
		}
	case kind == reflect.Slice && json.Unmarshal(data, &list) == nil:
		for i, item := range list {
			list[i] = decodable(item, into.Elem())
		}
		return encode(list)
	case kind == reflect.Map && json.Unmarshal(data, &object) == nil:
		entries := map[string]json.RawMessage{}
		for key, value := range object {
			value = decodable(value, into.Elem())
			for _, key := range decodableKeys(key, into.Key()) {
				entries[key] = value
			}
		}
		return encode(entries)
	case kind == reflect.Struct && json.Unmarshal(data, &object) == nil:
		for _, field := range reflect.VisibleFields(into) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			for key, value := range object {
				if strings.EqualFold(key, cmp.Or(name, field.Name)) {
					object[key] = decodable(value, field.Type)
				}
			}
		}
		return encode(object)
	}
	return encode(nil)
}

func decodableKeys(key string, into reflect.Type) (keys []string) {
	if fits(encode(key), into) {
		return []string{key}
	}
	if ports, err := network.ParsePortRange(key); err == nil && into == reflect.TypeFor[network.Port]() {
		for port := range ports.All() {
			keys = append(keys, port.String())
		}
	}
	return keys
}

func fits(data json.RawMessage, into reflect.Type) bool {
	return json.Unmarshal(data, reflect.New(into).Interface()) == nil
}

func encode(value any) json.RawMessage {
	data, _ := json.Marshal(value) // it came from JSON
	return data
}
