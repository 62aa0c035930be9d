package wire

import (
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/google/go-cmp/cmp"

	"tutti/internal/stack"
)

func TestViewFromHost(t *testing.T) {
	peers := map[string]Peer{
		"api":      {Service: "api", Ports: map[int]string{8080: "127.0.0.1:18080"}},
		"redis":    {Service: "redis", Ports: map[int]string{6379: "127.0.0.1:16379"}},
		"postgres": {Service: "postgres", Ports: map[int]string{5432: "127.0.0.1:15432"}},
		"replica":  {Service: "replica", Ports: map[int]string{5432: "127.0.0.1:25432"}, Direct: "172.18.0.4"},
		"mail":     {Service: "mail", Ports: map[int]string{1025: "127.0.0.1:1025", 8025: "127.0.0.1:8025"}},
		"queue":    {Service: "queue", Ports: map[int]string{5672: "", 15672: "127.0.0.1:15672"}, Direct: "172.18.0.5"},
		"hidden":   {Service: "hidden"},
	}
	// A ~ before a wanted variable marks it as transient, and a ! as unreachable. With nothing wanted, nothing changes.
	for written, want := range map[string]string{
		"U=redis://redis:6379/0": "U=redis://127.0.0.1:16379/0",
		"U=redis://redis":        "U=redis://127.0.0.1:16379",
		"U=postgresql+psycopg://postgres:5432@postgres/postgres":         "U=postgresql+psycopg://postgres:5432@127.0.0.1:15432/postgres",
		"U=postgres://u:p@ss@postgres:5432/db?a=b":                       "U=postgres://u:p@ss@127.0.0.1:15432/db?a=b",
		"U=jdbc:postgresql://postgres:5432/db":                           "U=jdbc:postgresql://127.0.0.1:15432/db",
		"U=postgres:pw@tcp(postgres:5432)/db":                            "U=postgres:pw@tcp(127.0.0.1:15432)/db",
		"U=redis:6379,postgres:5432":                                     "U=127.0.0.1:16379,127.0.0.1:15432",
		`U={"a":"http://api:8080/x","b":"redis:6379"}`:                   `U={"a":"http://127.0.0.1:18080/x","b":"127.0.0.1:16379"}`,
		"U=host=postgres port=5432 user=postgres":                        "U=host=127.0.0.1 port=15432 user=postgres",
		"U=Host=postgres;Username=postgres":                              "U=Host=127.0.0.1;port=15432;Username=postgres",
		"U=http://host.docker.internal:3000/":                            "U=http://127.0.0.1:3000/",
		"U=amqp://queue":                                                 "~U=amqp://172.18.0.5:5672",
		"U=http://hidden:80":                                             "!U=http://hidden:80",
		"BROKERS=hidden:9092":                                            "!BROKERS=hidden:9092",
		"DB_HOST=postgres|DB_PORT=5432|DB_USER=postgres":                 "DB_HOST=127.0.0.1|DB_PORT=15432|DB_USER=postgres",
		"DB_HOST=postgres:5432":                                          "DB_HOST=127.0.0.1:15432",
		"Db__Host=postgres|Db__Port=5432":                                "Db__Host=127.0.0.1|Db__Port=15432",
		"PGHOST=postgres":                                                "PGHOST=127.0.0.1|PGPORT=15432",
		"SMTP_SERVER=mail":                                               "SMTP_SERVER=127.0.0.1",
		"DB_HOST=replica":                                                "~DB_HOST=172.18.0.4",
		"MQ_HOST=queue":                                                  "~MQ_HOST=172.18.0.5",
		"DB_HOST=postgres|DB_READ_HOST=replica|DB_PORT=5432":             "!DB_HOST=postgres|~DB_READ_HOST=172.18.0.4|DB_PORT=5432",
		"HOST=postgres|PORT=5432":                                        "HOST=127.0.0.1|PORT=15432",
		"HOST=postgres|PORT=8080":                                        "!HOST=postgres|PORT=8080",
		"HOST=api|PORT=8080|LISTEN=api:8080":                             "",
		"IMAGE=redis:7|KIND=redis|MAIL=me@mail|SERVER_TYPE=redis":        "",
		"A=http://redis.example.com:6379|B=http://my-redis:6379/redis":   "",
		"A=https://example.com/redis:6379|B=postgres://postgres:1@db/db": "",
	} {
		variables := func(text string) (view HostView) {
			view = HostView{map[string]string{}, map[string]string{}, map[string]string{}}
			for entry := range strings.SplitSeq(text, "|") {
				key, value, _ := strings.Cut(strings.TrimLeft(entry, "~!"), "=")
				view.Variables[key] = value
				if marked := map[byte]map[string]string{'~': view.Transient, '!': view.Unreachable}[entry[0]]; marked != nil {
					marked[key] = ""
				}
			}
			return view
		}
		if want == "" {
			want = written
		}
		got := ViewFromHost("api", variables(written).Variables, peers)
		for _, marked := range []map[string]string{got.Transient, got.Unreachable} {
			for key := range marked {
				marked[key] = ""
			}
		}
		if diff := cmp.Diff(variables(want), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", written, diff)
		}
	}
}

func TestPeersHaveEveryNameAndEveryWayIn(t *testing.T) {
	api, db := &stack.Service{Name: "api"}, &stack.Service{Name: "db"}
	api.Compose.Links = []string{"db:linked"}
	db.Compose.Networks = map[string]*types.ServiceNetworkConfig{"default": {Aliases: []string{"store", "api"}}}
	db.Compose.Ports = []types.ServicePortConfig{{Target: 1, Published: "11"}, {Target: 2}, {Target: 5, Published: "50-59"}}
	db.Tutti.Endpoints = map[string]stack.Endpoint{"sql": {Port: 3}}
	w := World{Specs: map[string]*stack.Service{"api": api, "db": db}}
	w.Source = func(_ *stack.Service, name string) Source {
		return Source{Spec: w.Specs[name], Addresses: map[string]stack.Address{"sql": {Port: 33}}}
	}
	peers := w.Peers(api, func(service string) ([]stack.Instance, string) {
		if service != "db" {
			return nil, ""
		}
		ports := []stack.Port{{Target: 2, Published: 22, Protocol: "tcp"}, {Target: 4, Published: 44, Protocol: "tcp", Internal: true}}
		return []stack.Instance{{Name: "shop-db-1", Phase: stack.PhaseRunning, Ports: ports}}, "172.18.0.2"
	})
	want := Peer{Service: "db", Ports: map[int]string{1: "127.0.0.1:11", 2: "127.0.0.1:22", 3: "127.0.0.1:33", 4: "", 5: ""}, Direct: "172.18.0.2"}
	if diff := cmp.Diff(map[string]Peer{"api": {Service: "api", Ports: map[int]string{}}, "db": want, "store": want, "linked": want, "shop-db-1": want}, peers, cmp.AllowUnexported(Peer{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
