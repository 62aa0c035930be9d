package resource

import "testing"

func TestARedisTenantFindsItsDatabaseWhoeverCameFirst(t *testing.T) {
	database := func(stack string, taken ...string) string {
		account, err := NewTenant(Redis, stack, "cache", taken)
		if err != nil {
			t.Fatal(err)
		}
		return account.Database
	}
	shop, billing := database("shop"), database("billing")
	if shop == billing || database("shop", billing) != shop || database("shop", shop) == shop {
		t.Errorf("shop has %s and billing %s", shop, billing)
	}
}
