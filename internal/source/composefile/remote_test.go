package composefile

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAProjectFromGit(t *testing.T) {
	t.Setenv("TUTTI_HOME", t.TempDir())
	dir := enter(t, files{
		".env": "TAG=mine\nAPI_TOKEN=hunter2\n", "outside.yaml": web,
		"repo/.env": "TAG=theirs\n", "repo/lib/base.yaml": "services: {base: {build: image}}",
		"repo/db/compose.yaml": "services: {db: {command: serve, x-tutti: {process: true}}, mail: {provider: {type: 'true'}}}",
	})
	at := "file://" + dir + "/repo#main"
	write(t, files{
		"repo/compose.yaml": "include: ['" + at + ":db']\nservices:\n  web: {image: 'a:${TAG}', environment: [API_TOKEN], volumes: ['./data:/data']}\n" +
			"  api: {extends: {file: '" + at + ":lib/base.yaml', service: base}}\n",
		"own.yaml": "include: ['" + at + "']",
	})
	must(t, exec.Command("sh", "-ec", "cd repo; ln -s "+dir+"/outside.yaml link.yaml; git init -qb main; git add -f .; git -c user.name=t -c user.email=t@t commit -qm one").Run())
	options := func(file string) Options {
		return Options{Files: []string{file}, Environ: []string{"PATH=" + os.Getenv("PATH")}}
	}

	l, err := Load(t.Context(), options(at), Selection{})
	must(t, err)
	s, notices, err := l.Stack()
	must(t, err)
	equal(t, "name", s.Name, "shop")
	equal(t, "image", s.Services["web"].Image, "a:mine")
	equal(t, "context", s.Services["api"].Compose.Build.Context, filepath.Join(s.Dir, "lib/image"))
	equal(t, "folder", s.Services["db"].Tutti.Process.WorkingDir, filepath.Join(s.Dir, "db"))
	equal(t, "data in the copy is noted", len(notices) == 1 && strings.Contains(notices[0].Message, "named volume"), true)
	const process = "runs db on this machine, in no container: /bin/sh -c serve"
	const provider = "runs mail on this machine, in no container: the provider true"
	equal(t, "to agree to", l.RemoteTrust(), []string{
		"also fetches " + at + ":db", "also fetches " + at + ":lib/base.yaml", "reads the variable API_TOKEN, which is set", "reads the variable TAG, which is mine", process, provider,
	})
	l, err = Load(t.Context(), options("own.yaml"), Selection{})
	must(t, err)
	equal(t, "to agree to in an include", l.RemoteTrust(), []string{process, provider})

	for path, want := range map[string]string{":link.yaml": "a link leads out", ":lib": "there is no compose.yaml", ":none": "no such folder or file"} {
		_, err := Load(t.Context(), options(at+path), Selection{})
		equal(t, inputMessage(t, err), strings.Contains(err.Error(), want), true)
	}

	// Later commands need no repository.
	must(t, os.RemoveAll("repo"))
	id, err := Identify(options(at))
	must(t, err)
	equal(t, "project", id.Project, s.Project)
	declared, err := ReadDeclared(t.Context(), s.Project, nil)
	must(t, err)
	equal(t, "declared", declared.Services, []string{"api", "db", "mail", "web"})
}
