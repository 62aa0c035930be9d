package stack

import (
	"encoding/json"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/compose-spec/compose-go/v2/types"
)

// These programs look a name up when they read their configuration, and keep the address. All but the last two are
// nginx, which reads it again on SIGHUP and drops no request in doing so.
var (
	nginxes = []string{"nginx", "nginx-debug", "openresty", "angie"}
	proxies = append(slices.Clone(nginxes), "haproxy", "varnishd")
)

func runs(command, programs []string) bool {
	words := strings.FieldsFunc(strings.Join(command, " "), func(r rune) bool { return strings.ContainsRune(" \t\n;&|'\"", r) })
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains(programs, word) || strings.HasSuffix(path.Dir(word), "bin") && slices.Contains(programs, path.Base(word))
	})
}

// RunsNginx reports whether an instance's command shows that it can be reloaded instead of restarted.
func (i Instance) RunsNginx() bool { return runs(i.Command, nginxes) }

// RunsProxy reports whether an instance's command is a proxy that keeps the addresses that it has looked up.
func (i Instance) RunsProxy() bool { return runs(i.Command, proxies) }

// LooksLikeProxy is RunsProxy for a cluster, where only the file tells what a pod runs.
func (s *Service) LooksLikeProxy() bool {
	if command := slices.Concat(s.Compose.Entrypoint, s.Compose.Command); len(command) > 0 {
		return runs(command, proxies)
	}
	image, _, _ := strings.Cut(path.Base(s.Image), ":")
	return runs(strings.Split(image, "-"), append(slices.Clone(proxies), "varnish"))
}

var addressPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?://|@)([\w.-]+)|([\w.-]+):\d`) })

// Mentions lists what a service's variables, command and configs have in the place of a host: the api of
// http://api, of api:8080 and of API_HOST=api.
func (s *Service) Mentions() (hosts []string) {
	for key, value := range s.Variables() {
		if key = strings.ToUpper(key); strings.Contains(key, "HOST") || strings.Contains(key, "ADDR") {
			hosts = append(hosts, Value(value))
		}
	}
	for _, text := range s.mentioningTexts() {
		for _, match := range addressPattern().FindAllStringSubmatch(text, -1) {
			hosts = append(hosts, match[1]+match[2])
		}
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

func (s *Service) mentioningTexts() []string {
	texts := slices.Concat(s.Compose.Entrypoint, s.Compose.Command)
	for _, value := range s.Variables() {
		texts = append(texts, Value(value))
	}
	for _, file := range s.Files {
		texts = append(texts, file.Content)
	}
	for _, object := range s.objects() {
		for _, content := range object.Data { // a ConfigMap holds the files of a bind mount
			texts = append(texts, content)
		}
	}
	return texts
}

// HostNames lists the names that a service answers to.
func (s *Service) HostNames() []string {
	names := []string{s.Name, s.Compose.ContainerName, s.Compose.Hostname}
	for _, network := range s.Compose.Networks {
		names = append(names, Value(network).Aliases...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

// NamespaceHosts is Hosts without those whose volumes alone it shares.
func (s *Service) NamespaceHosts() []string {
	return slices.DeleteFunc(s.Hosts(), func(host string) bool {
		return !slices.Contains([]string{s.Compose.NetworkMode, s.Compose.Ipc, s.Compose.Pid}, types.ServicePrefix+host)
	})
}

// Headless reports whether a service's name stands for its pods' own addresses on a cluster.
func (s *Service) Headless() bool {
	return slices.ContainsFunc(s.objects(), func(o renderedObject) bool { return o.Metadata.Name == s.Name && o.Spec.ClusterIP == "None" })
}

type renderedObject struct {
	Metadata struct{ Name string }
	Spec     struct{ ClusterIP string }
	Data     map[string]string
}

func (s *Service) objects() (objects []renderedObject) {
	if s != nil && s.Rendering != nil {
		_ = json.Unmarshal([]byte(s.Rendering.Objects), &objects) // applying them reports what is wrong with them
	}
	return objects
}
