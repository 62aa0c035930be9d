package e2e

import (
	"fmt"
	"testing"
)

func TestServerLetsGoOfFilesAndImagesWithTheirRevisions(t *testing.T) {
	t.Parallel()
	p := newServerProject(t)
	p.composeForServer(`
		services:
		  app: {build: ., init: true, network_mode: none, command: [sleep, "1000"], stop_grace_period: 0s, volumes: [./version:/mounted:ro]}`)
	p.write("Dockerfile", "FROM busybox\nCOPY version /\n")
	for _, version := range []string{"1", "2"} {
		p.write("version", version)
		p.run("up", "-d")
	}
	p.run("down")
	p.run("up", "-d")
	p.run("rollback", "1")
	equal(t, "the image and the file of the first revision", p.run("exec", "app", "cat", "/version", "/mounted").stdout, "11")

	p.run("down", "-v")
	eventually(t, func() error {
		if left := p.onServer("cd " + p.name + "/ship && find trees objects -mindepth 1; docker images -q " + p.name + "-app"); left != "" {
			return fmt.Errorf("the server still has %s", left)
		}
		return nil
	})
}
