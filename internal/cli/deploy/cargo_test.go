package deploy

import "testing"

func TestWhichImagesMayComeFromTheLaptop(t *testing.T) {
	for _, test := range []struct {
		image, policy string
		want          bool
	}{
		{"app:dev", "", true}, {"localhost/app", "missing", true}, {"docker.io/library/app", "", true},
		{"team/app", "", false}, {"registry.example.com/app", "missing", false}, {"team/app", "never", true},
		{"app", "always", false}, {"app", "daily", false},
	} {
		if got := mayBeOurs(test.image, test.policy); got != test.want {
			t.Errorf("%s under %q: got %v", test.image, test.policy, got)
		}
	}
}
