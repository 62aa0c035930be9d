package manifest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestNoCredentialIsLeftForGit(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"db.env": "DB_PASSWORD=0f-an-env-file\nTLS_KEY=/certs/tls.key", "token": "0f-a-secret\n", ".env": "CACHE_PASSWORD=sunshine\nAUTH=true"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	const file = `
services:
  db: {image: postgres, env_file: db.env, secrets: [token]}
  web:
    image: nginx
    entrypoint: [sh, -c, 'serve --api-token "0f a script" --token-file /run/token']
    command: [0f-an-env-file, 0f-a-secret, --password=0f-an-option, --requirepass, 0f-the-next-word, --key, /certs/tls.key, --auth, --verbose]
    healthcheck: {test: [CMD, ping, -a, "${CACHE_PASSWORD}"]}
    labels: {api.token: 0f-a-label, public: "${AUTH}"}
    configs: [{source: settings, target: /certs/tls.key}]
configs: {settings: {content: "login 0f-an-env-file"}}
secrets: {token: {file: token}}
x-tutti: {targets: {prod: {type: gitops, repo: /fleet, kustomization: flux-system/apps}}}`
	for _, selected := range [][]string{nil, {"web"}} {
		var texts []string
		for _, o := range translated(t, loadFor(t, "prod", dir, file, selected...)).Objects() {
			if RefOf(o).Kind != KindSecret {
				texts = append(texts, textsOf(o)...)
			}
		}
		for _, text := range texts {
			if holdsAny([]string{"0f-", "0f a", "sunshine"}, text) {
				t.Errorf("with %v selected, %q would be committed", selected, text)
			}
		}
		for _, public := range []string{"--verbose", "/certs/tls.key", "true"} {
			equal(t, public+" stays", holdsAny([]string{public}, texts...), true)
		}
	}
}

func TestAWrittenPasswordIsOnlyInASecret(t *testing.T) {
	for leak, keys := range map[string]string{
		"sunshine":  "command: [login, sunshine]",
		"rainbow":   "command: [migrate, 'postgres://app:rainbow@db/app']",
		"thunder":   "command: sh -c 'PGPASSWORD=thunder psql'",
		"drizzle":   "healthcheck: {test: 'mysqladmin ping -h db -pdrizzle'}",
		"monsoon":   "healthcheck: {test: [CMD, redis-cli, -a, monsoon, ping]}",
		"cyclone":   "post_start: [{command: 'curl -fs -u admin:cyclone localhost'}]",
		"H6uskkkW":  "labels: {basic.users: 'me:$$apr1$$H6uskkkW$$IgXLP6ewTrSuBkTrqE8wj/'}",
		"blizzard":  "configs: [redis]",
		"hailstone": "configs: [sql]",
	} {
		for _, target := range []string{"prod", "kubernetes"} {
			in := loadFor(t, target, t.TempDir(), web(keys, "  db: {image: postgres, environment: {DB_PASSWORD: sunshine}}",
				`configs: {redis: {content: "port 1\nrequirepass blizzard"}, sql: {content: "CREATE USER app WITH PASSWORD 'hailstone';"}}`,
				"x-tutti: {targets: {prod: {type: gitops, repo: /fleet, kustomization: flux-system/apps}}}"), "web")
			shows := func() bool {
				return slices.ContainsFunc(translated(t, in).Objects(), func(o Object) bool {
					return RefOf(o).Kind != KindSecret && holdsAny([]string{leak}, textsOf(o)...)
				})
			}
			// Only for Git is a plain word followed from one service to another.
			equal(t, keys+" shows on "+target, shows(), leak == "sunshine" && target == "kubernetes")
			in.Settled = []string{"web"}
			equal(t, keys+" stays as it runs on "+target, shows(), true)
		}
	}
}
