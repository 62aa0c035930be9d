package secret

import "testing"

func TestNamed(t *testing.T) {
	for key, want := range map[string]bool{
		"password": true, "DB_PASSWORD": true, "apiKey": true, "X-Api-Key": true, "client_secret": true, "key": true, "REDISCLI_AUTH": true, "dsn": true,
		"host": false, "monkey": false, "author": false, "bypass": false, "url": false, "keyspace": false,
	} {
		if got := Named(key); got != want {
			t.Errorf("Named(%q) is %v", key, got)
		}
	}
}

func TestHide(t *testing.T) {
	values := Values{}.With("token", "tok-1234").With("url", "amqp://u:swordfish@h").With("host", "example").With("password", "no").With("key", "line one\nline two\n")
	for in, want := range map[string]string{
		"got tok-1234 for example":              "got (hidden) for example",
		"swordfish, no?":                        "(hidden), no?",
		"line two":                              "(hidden)",
		"at postgres://app:p@ss@db:5432/x now":  "at postgres://app:(hidden)@db:5432/x now",
		"http://db:5432/x":                      "http://db:5432/x",
		"PGPASSWORD=abc psql":                   "PGPASSWORD=(hidden) psql",
		`{"secret_id": "a \" b", "user": "me"}`: `{"secret_id": (hidden), "user": "me"}`,
		"the password is hunter2":               "the password is (hidden)",
		"Authorization: Bearer abc.def":         "Authorization: Bearer (hidden)",
		"making a password":                     "making a password",
	} {
		if got := values.Hide(in); got != want {
			t.Errorf("Hide(%q) is %q, want %q", in, got, want)
		}
	}
}
