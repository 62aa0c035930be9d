package composefile

import (
	"fmt"
	"strings"
	"testing"

	"tutti/internal/stack"
)

func bucketFile(options, target string) files {
	return only(fmt.Sprintf("services:\n  files:\n    provider:\n      type: bucket\n      options: {%s}\nx-tutti:\n  targets:\n    mine: {%s}\n", options, target))
}

func TestATargetHasTheLastWordOnABucket(t *testing.T) {
	type where = stack.CloudSettings
	for _, c := range []struct {
		options, target string
		want            stack.Bucket
	}{
		{"", "", stack.Bucket{Name: "shop-files", Where: where{Cloud: stack.NoCloud}}},
		{"cloud: aws, profile: dev, project: p", "", stack.Bucket{Where: where{Cloud: stack.AWS, Profile: "dev"}}},
		{"region: eu-west-1, name: abc", "cloud: aws, profile: prod", stack.Bucket{Name: "abc", Where: where{Cloud: stack.AWS, Region: "eu-west-1", Profile: "prod"}}},
		{"cloud: aws, region: eu-west-1", "cloud: gcp, project: p", stack.Bucket{Where: where{Cloud: stack.GCP, Project: "p"}}},
		{"cloud: gcp, region: asia", "cloud: local", stack.Bucket{Name: "shop-files", Where: where{Cloud: stack.NoCloud}}},
		{"cloud: gcp, region: asia", "cloud: '', region: eu", stack.Bucket{Where: where{Cloud: stack.GCP, Region: "eu"}}},
	} {
		enter(t, bucketFile(c.options, "type: local, "+c.target))
		here, err := loadStack(t, Options{Target: "mine"}, Selection{})
		must(t, err)

		enter(t, bucketFile(c.options, "type: kubernetes, "+c.target))
		loaded, err := Load(t.Context(), Options{}, Selection{})
		must(t, err)
		target, err := loaded.Target("mine")
		must(t, err)
		away, _, err := loaded.Deployable(t.Context(), target)
		must(t, err)
		for _, files := range []*stack.Service{here.Services["files"], away.Services["files"]} {
			equal(t, c.options+" with "+c.target, *files.Provider.Bucket, c.want)
			equal(t, "it has a container", files.NeedsEngine(), c.want.Where.Cloud == stack.NoCloud)
		}
	}
}

func TestABucketsErrorsNameTheirLines(t *testing.T) {
	for _, c := range []struct{ options, target, line, says string }{
		{"cloud: azure", "", ":5", "gcp"},
		{"regoin: x", "", ":5", "region"},
		{"shared: true", "", ":5", "shared"},
		{"name: My_Files", "", ":5", "cannot name a bucket"},
		{"region: example.com/x", "", ":5", "is no region"},
		{"", "region: 'eu west'", ":8", "is no region"},
		{"", "cloud: azure", ":8", "gcp"},
	} {
		enter(t, bucketFile(c.options, "type: local, "+c.target))
		_, err := loadStack(t, Options{Target: "mine"}, Selection{})
		if message := inputMessage(t, err); !strings.Contains(message, "compose.yaml"+c.line) || !strings.Contains(message, c.says) {
			t.Errorf("%+v: got %s", c, message)
		}
	}
}
