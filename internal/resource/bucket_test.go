package resource

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/stack"
)

func TestEveryServiceGetsAValidBucketName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		project := rapid.StringMatching(`[a-z0-9][a-z0-9_-]{0,80}`).Draw(t, "project")
		service := rapid.StringMatching(`[a-zA-Z0-9._-]{1,80}`).Draw(t, "service")
		suffix := rapid.StringMatching(`([0-9a-f]{10})?`).Draw(t, "suffix")
		name := BucketName(project, service, suffix)
		if err := CheckBucketName(name, stack.AWS); err != nil || !strings.HasSuffix(name, suffix) {
			t.Fatalf("got %q: %v", name, err)
		}
	})
}

func TestBucketNamesThatAreRefused(t *testing.T) {
	for _, name := range []string{"ab", "Upper", "a_b", "-abc", "abc-", "a..b", "a/b", "a b", "$(id)", "10.0.0.1", "abc\n", strings.Repeat("a", 64)} {
		if CheckBucketName(name, stack.AWS) == nil {
			t.Errorf("%q is taken for a name", name)
		}
	}
	if err := CheckBucketName("a_b.c--d", stack.GCP); err != nil {
		t.Error(err)
	}
}
