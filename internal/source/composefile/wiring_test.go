package composefile

import (
	"strings"
	"testing"
)

// refusedWith loads a file, which must be refused with each of the texts.
func refusedWith(t *testing.T, file string, texts ...string) {
	t.Helper()
	enter(t, files{"compose.yaml": file, "empty/.keep": ""})
	_, err := loadStack(t, Options{}, Selection{})
	message := inputMessage(t, err)
	for _, text := range texts {
		if !strings.Contains(message, text) {
			t.Errorf("want %q in: %s", text, message)
		}
	}
}

func TestBadReferences(t *testing.T) {
	for reference, want := range map[string]string{
		"{{apu.url}}":      `did you mean "api"`,
		"{{api.htp.url}}":  `did you mean "http"`,
		"{{api.http.ulr}}": `did you mean "url"`,
		"{{api.url}}":      "name one, as in {{api.admin.url}}",
		"{{api.http}}":     "write {{api.http.url}}",
		"{{front.url}}":    "front has no endpoint",
		"{{db.pasword}}":   `did you mean "password"`,
		"{{queue.nam}}":    `did you mean "name"`,
		"{{.Name}}":        "is no reference",
		"{{api.http.url":   "never closed",
	} {
		refusedWith(t, `services:
  api: {command: serve, x-tutti: {process: true, endpoints: {http: {port_env: A}, admin: {port_env: B}}}}
  front: {command: serve, x-tutti: {process: true, environment: {X: "`+reference+`"}}}
  db: {provider: {type: postgres}}
  queue: {provider: {type: queue}}
x-tutti: {providers: {queue: {command: "true", result: {properties: {name: {}}}}}}`, "compose.yaml:3", "front.x-tutti.environment.X", want)
	}
}

func TestBadResources(t *testing.T) {
	const queue = "x-tutti: {providers: {queue: {command: provide, options: {required: [size], properties: {size: {type: integer, minimum: 1}}}}}}"
	for service, want := range map[string]string{
		"{provider: {type: postgress}}":                          `did you mean "postgres"`,
		"{provider: {type: postgres, options: {shard: true}}}":   `did you mean "shared"`,
		"{provider: {type: postgres, options: {shared: maybe}}}": "must be a boolean",
		"{provider: {type: redis}, scale: 2}":                    "has no replicas",
		"{provider: {type: queue}}":                              "size is missing",
		"{provider: {type: queue, options: {size: 0}}}":          "must be at least 1",
	} {
		refusedWith(t, "services:\n  db: "+service+"\n"+queue, "compose.yaml:2", want)
	}
}

func TestBadProviders(t *testing.T) {
	for provider, want := range map[string]string{
		"{}":                              "set command or image",
		"{comand: x}":                     `did you mean "command"`,
		"{command: x, result: {type: 7}}": "not a valid JSON Schema",
		`{command: x, result: {$ref: "file:///etc/hostname"}}`: "not a valid JSON Schema",
	} {
		refusedWith(t, "services: {db: {provider: {type: queue}}}\nx-tutti: {providers: {queue: "+provider+"}}", "compose.yaml:2", want)
	}
}

func TestBadUses(t *testing.T) {
	for use, want := range map[string]string{
		"{}":                 "Set stack, path or both",
		"{stak: x}":          `did you mean "stack"`,
		"{stack: shop}":      "that is this stack",
		"{path: ../nowhere}": "nowhere",
		"{path: empty}":      "holds no compose.yaml",
	} {
		refusedWith(t, web+"    x-tutti: {environment: {X: '{{other.url}}'}}\nx-tutti: {uses: {other: "+use+"}}", "compose.yaml:5", want)
	}
}
