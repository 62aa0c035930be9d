package agent

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"tutti/internal/resource/cloud"
)

func TestTagsFitBothCloudsAndClaimOnlyForTheirOwner(t *testing.T) {
	label := regexp.MustCompile(`^[a-z0-9_-]{1,63}$`)
	owners := rapid.Custom(func(t *rapid.T) cloud.Owner {
		return cloud.Owner{
			Stack:   rapid.StringMatching(`(s{62})?[ab_-]{1,2}`).Draw(t, "stack"),
			Service: rapid.StringMatching(`[a-zA-Z0-9._-]{1,80}`).Draw(t, "service"),
			Place:   rapid.SampledFrom([]string{"local", "cluster-0123456789ab"}).Draw(t, "place"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		maker, asker := owners.Draw(t, "maker"), owners.Draw(t, "asker")
		made := tagsOf(maker)
		for _, value := range made {
			if !label.MatchString(value) {
				t.Fatalf("%q is no label's value", value)
			}
		}
		if same := maker.Stack == asker.Stack && maker.Place == asker.Place; made.claim(asker) != same || !made.claim(maker) || tags(nil).claim(asker) {
			t.Fatalf("the tags %v are misjudged", made)
		}
	})
}

// A change here would make a lost state create a second bucket beside the first.
func TestDefaultNameIsStable(t *testing.T) {
	owner := cloud.Owner{Stack: "shop", Service: "User_Files", Place: "local", Person: "laptop/ada"}
	if name := defaultName(owner, "123456789012"); name != "shop-user-files-e18bab12c0" {
		t.Errorf("got %s", name)
	}
}
