package gitops

import (
	"encoding/json"
	"testing"
)

func TestSecretValuesLeaveARelease(t *testing.T) {
	var tree values
	if err := json.Unmarshal([]byte(`{"size": 2, "empty": {}, "auth": {"enabled": true, "password": "p"}, "db": {"host": "db", "url": "postgres://u:pw@db"},
		"banner": "it is s3cr3t-value", "env": [{"name": "A", "value": "1"}, {"name": "API_TOKEN", "value": "t"}], "args": ["-v"]}`), &tree); err != nil {
		t.Fatal(err)
	}
	private, _ := json.Marshal(takeSecrets(tree, []string{"s3cr3t-value"}, false))
	public, _ := json.Marshal(tree)
	if want := `{"args":["-v"],"auth":{"enabled":true},"db":{"host":"db"},"empty":{},"size":2}`; string(public) != want {
		t.Errorf("committed: %s", public)
	}
	if want := `{"auth":{"password":"p"},"banner":"it is s3cr3t-value","db":{"url":"postgres://u:pw@db"},"env":[{"name":"A","value":"1"},{"name":"API_TOKEN","value":"t"}]}`; string(private) != want {
		t.Errorf("kept out: %s", private)
	}
}
