package catalog

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"tutti/internal/stack"
)

const coolifyTemplate = `# documentation: https://example.com/docs
# slogan: A shop
# port: 3000

services:
  web:
    image: nginx
    environment:
      - SERVICE_URL_SHOP
      - SERVICE_FQDN_API_8000=/v1
      - HOST=$SERVICE_FQDN_SHOP
      - API=${SERVICE_URL_API}
      - DB=${DB_NAME:-shop} $DB_NAME ${PLAYERS:?4} $SERVICE_NAME_THE_DB
      - MADE=$SERVICE_USER_DB $SERVICE_PASSWORD_64_DB $SERVICE_BASE64_A_B $SERVICE_REALBASE64_C $SERVICE_HEX_32_D
      - ALIAS=${ALIAS:?${SERVICE_USER_DB}}
      - TOKEN=$SERVICE_SUPABASEANON_KEY
    volumes:
      - app_data:/data
      - ./media:/media:ro
      - {type: bind, source: ./cache, target: /cache, is_directory: true}
      - {type: bind, source: ./run.sh, target: /run.sh, content: 'echo "$@" $SERVICE_USER_DB ${UNSEEN:?}'}
    depends_on: {setup: {condition: service_completed_successfully}}
  setup:
    image: busybox
    volumes: ['app-data/:/data', './run.sh:/again.sh']
  the-db:
    image: postgres
    exclude_from_hc: true
    healthcheck: {test: 'false'}
`

func TestCoolifysDialect(t *testing.T) {
	s := newShelf(t, files{"shop.yaml": coolifyTemplate})
	made := s.load("shop", nil, nil)
	web, setup, db, env := made.Services["web"], made.Services["setup"], made.Services["the-db"], environment(made, "web")

	ports := map[int]string{}
	for _, endpoint := range web.Tutti.Endpoints {
		ports[endpoint.Port] = stack.Loopback(endpoint.Publish)
	}
	equal(t, "addresses", []string{env["SERVICE_URL_SHOP"], env["HOST"], env["API"], env["SERVICE_FQDN_API_8000"]},
		[]string{"http://" + ports[3000], ports[3000], "http://" + ports[8000] + "/v1", ports[8000] + "/v1"})
	equal(t, "defaults", env["DB"], "shop shop 4 the-db")
	equal(t, env["MADE"], regexp.MustCompile(`^[a-zA-Z]{16} \w{64} \w{32} [\w+/]{43}= [0-9a-f]{32}$`).MatchString(env["MADE"]), true)
	equal(t, "a file's variable", env["SERVICE_USER_DB"], made.App.Secrets["SERVICE_USER_DB"])
	equal(t, "a default that is a variable", env["ALIAS"], env["SERVICE_USER_DB"])
	equal(t, "inline files", fmt.Sprintf("%s %o %s", web.Files[0].Content, web.Files[0].Mode, setup.Files[0].Target), `echo "$@" $SERVICE_USER_DB ${UNSEEN:?} 755 /again.sh`)
	equal(t, "volumes", []int{len(web.Volumes), len(web.Compose.Volumes)}, []int{3, 3})
	equal(t, "one volume in two spellings", web.SourceAt("/data"), setup.SourceAt("/data"))
	equal(t, "restart", []string{web.Compose.Restart, setup.Compose.Restart, db.Compose.Restart}, []string{"unless-stopped", "", "on-failure"})
	equal(t, "an excluded check", db.Healthcheck() == nil, true)
	equal(t, "an update", environment(s.load("shop", made.App, nil), "web"), env)

	moved := environment(s.load("shop", made.App, map[string]string{"SERVICE_URL_SHOP": "https://shop.example.com"}), "web")
	equal(t, "a domain of one's own", moved["HOST"], "shop.example.com")
	_, err := s.try("shop", made.App, map[string]string{"SERVICE_URL_SHOP": "shop"})
	refused(t, err, "SERVICE_URL_SHOP must be a URL")

	dot, mac := strings.LastIndex(env["TOKEN"], "."), hmac.New(sha256.New, []byte(made.App.Secrets["SERVICE_PASSWORD_JWT"]))
	mac.Write([]byte(env["TOKEN"][:dot]))
	equal(t, "the token's signature", env["TOKEN"][dot+1:], base64.RawURLEncoding.EncodeToString(mac.Sum(nil)))
}

func TestASiteWithNoCheckIsReadyWhenItListens(t *testing.T) {
	for keys, awaited := range map[string]bool{
		"environment: [SERVICE_URL_WEB_8000]":                               true,
		"environment: [SERVICE_URL_WEB]":                                    false,
		"environment: [SERVICE_URL_WEB_8000], healthcheck: {disable: true}": false,
		"environment: [SERVICE_URL_WEB_8000], exclude_from_hc: true":        false,
		"environment: [SERVICE_URL_WEB_8000], network_mode: host":           false,
	} {
		web := newShelf(t, files{"app.yaml": "services: {web: {image: nginx, " + keys + "}}"}).load("app", nil, nil).Services["web"]
		equal(t, keys, stack.Value(web.Tutti.Ready).TCP, awaited)
	}
}

func TestOddShapesInATemplateAreErrorsOfItsOwn(t *testing.T) {
	for _, service := range []string{
		"7", "[a]", "{image: x, environment: SERVICE_URL_A}", "{image: x, volumes: {a: b}}", "{image: x, volumes: [7]}", "{image: x, volumes: [{content: x}]}",
		"{image: x, volumes: [{content: [x], type: tape}]}", "{image: x, x-tutti: 7, environment: [SERVICE_URL_A]}", "{image: x, environment: [SERVICE_URL_A_99999]}",
	} {
		_, err := newShelf(t, files{"odd.yaml": "# slogan: Odd\n# port: 80\nservices: {web: " + service + "}"}).try("odd", nil, nil)
		if err == nil {
			t.Fatalf("%s loads", service)
		}
		refused(t, err, "odd.yaml:3")
	}
}
