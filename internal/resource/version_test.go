package resource

import "testing"

func TestAnImagesNameTellsItsMajorVersion(t *testing.T) {
	for image, want := range map[string]string{
		"postgres": "", "postgres:alpine": "", "postgres:17": "17", "postgres:9.6.24": "9.6", "docker.io/library/postgres:16.2-alpine3.19": "16",
		"postgres:19beta1": "19", "postgres:15@sha256:17": "15", "localhost:17/postgres": "", "pgvector/pgvector:0.8.0-pg17": "17",
		"postgis/postgis:16-3.4": "16", "timescale/timescaledb:2.14.2-pg15": "15", "timescale/timescaledb:2.14.2": "", "ours:12": "",
	} {
		if got := MajorOf(Postgres, image); got != want {
			t.Errorf("%s: got %q, want %q", image, got, want)
		}
	}
}

func TestAFloatingImageFollowsWhatServedItsData(t *testing.T) {
	for _, c := range []struct{ floating, last, major, want string }{
		{"postgres", "postgres:16.2-alpine", "16", "postgres:16.2-alpine"},
		{"postgres:alpine", "postgres:16-alpine", "", "postgres:16-alpine"},
		{"postgres:latest", "postgres", "17", "postgres"},
		{"postgres:alpine", "postgres", "17", "postgres:17-alpine"},
		{"postgres", "pgvector/pgvector:pg15", "", "postgres:15"},
		{"redis", "redis:7", "", "redis:7"},
		{"postgres", "mysql:8", "", ""},
		{"redis", "postgres:17", "", ""},
	} {
		if got := Following(c.floating, c.last, c.major); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
	for image, want := range map[string]string{"postgres": "postgres:18", "redis:latest": "redis:8", "redis:alpine": "redis:8-alpine", "redis:7": "redis:7", "redis@sha256:1": "redis@sha256:1", "ours/redis": "ours/redis"} {
		if got := ForNewData(image); got != want {
			t.Errorf("new data on %s: got %q, want %q", image, got, want)
		}
	}
}

func TestARefusalNamesTheVersionOfTheData(t *testing.T) {
	for log, want := range map[string]string{
		"DETAIL:  The data directory was initialized by PostgreSQL version 17, which is not compatible with this version 18.3.": "17",
		"The data directory was initialized by PostgreSQL version 9.6, which":                                                   "9.6",
		"Counter to that, there appears to be PostgreSQL data in:\n         /var/lib/postgresql/16/docker\n":                    "16",
		"there appears to be PostgreSQL data in:\n /var/lib/postgresql/data (unused mount/volume)":                              "",
	} {
		if got := RefusedMajor(log); got != want {
			t.Errorf("%q: got %q, want %q", log, got, want)
		}
	}
}
