package resource

import (
	"cmp"
	"crypto/rand"
	"errors"
	"hash/crc32"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tutti/internal/stack"
)

// Account is what a built-in resource's consumers log in with.
type Account struct {
	User     string `json:"user"`
	Password string `json:"password,omitempty"`
	Database string `json:"database"`
}

// Letters and digits need no escaping in a URL, in SQL or in a shell.
func newPassword() string { return strings.ToLower(rand.Text()) }

// NewOwner returns the account that owns a server of its own.
func NewOwner(kind string) *Account { return new(Owner(kind, newPassword())) }

// Owner returns the account that owns a server of its own, with a password that is kept elsewhere.
func Owner(kind, password string) Account {
	return Account{User: servers[kind].user, Password: password, Database: servers[kind].database}
}

// As returns the account with what a server's own variables say of it.
func (a Account) As(server *stack.Service) *Account {
	set := func(variable string) string { return stack.Value(server.Compose.Environment[variable]) }
	if a.Password = cmp.Or(set(PasswordVariable(server.Provider.Type)), a.Password); server.Provider.Type == Postgres {
		a.User, a.Database = cmp.Or(set("POSTGRES_USER"), a.User), cmp.Or(set("POSTGRES_DB"), set("POSTGRES_USER"), a.Database)
	}
	return &a
}

var notInIdentifier = regexp.MustCompile(`[^a-z0-9]+`)

// NewTenant returns an account on a shared server. taken lists the databases that others have there. A Redis
// tenant has no password of its own.
func NewTenant(kind, stackID, service string, taken []string) (*Account, error) {
	if kind == Postgres {
		// Postgres cuts names at 63 bytes and reserves pg_. The digest keeps a-b/c and a/b-c apart.
		readable := notInIdentifier.ReplaceAllString(strings.ToLower(stackID+"_"+service), "_")
		if strings.HasPrefix(readable, "pg_") {
			readable = "db_" + readable
		}
		name := readable[:min(len(readable), 54)] + "_" + stack.DigestOf([]string{stackID, service})[2:10]
		return &Account{User: name, Password: newPassword(), Database: name}, nil
	}
	// The search starts from the name, so that a tenant whose number was lost with the state folder finds its own data.
	first := int(crc32.ChecksumIEEE([]byte(stackID+"/"+service)) % (RedisDatabases - 1))
	for n := range RedisDatabases - 1 {
		if database := strconv.Itoa(1 + (first+n)%(RedisDatabases-1)); !slices.Contains(taken, database) {
			return &Account{User: servers[kind].user, Database: database}, nil
		}
	}
	return nil, errors.New("the shared Redis has no database left; `tutti down -v` frees a stack's")
}

// Outputs returns a built-in resource's outputs, for a consumer that reaches its server at a host and port.
func (a Account) Outputs(provider *stack.Provider, host string, port int) map[string]string {
	if provider.Bucket != nil {
		return a.bucketOutputs(provider.Bucket, host, port)
	}
	address := url.URL{Scheme: servers[provider.Type].scheme, User: url.UserPassword(a.User, a.Password), Host: net.JoinHostPort(host, strconv.Itoa(port)), Path: "/" + a.Database}
	return map[string]string{"url": address.String(), "host": host, "port": strconv.Itoa(port), "user": a.User, "password": a.Password, "database": a.Database}
}

// PasswordVariable names the variable in which a server's own container takes its owner's password.
func PasswordVariable(kind string) string { return servers[kind].passwordVariable }

// Script is work for a server's own client, run inside its container. The zero value is nothing to do.
type Script struct {
	Command []string
	Input   string
}

func literal(s string) string { return strings.ReplaceAll(s, "'", "''") }

// sql keeps passwords out of the server's log too, which by default shows a statement that fails.
func sql(superuser string, a Account, statements string) Script {
	return Script{
		Command: []string{"psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", "-U", superuser, "-d", "postgres"},
		Input: "SET log_min_error_statement = panic; SET log_statement = none; SET client_min_messages = warning;\n" +
			strings.NewReplacer("{name}", a.User, "{password}", literal(a.Password), "{database}", literal(a.Database)).Replace(statements),
	}
}

// Own gives the server the owner's password and database, which older data may lack.
func (a Account) Own(kind string) Script {
	if kind != Postgres {
		return Script{}
	}
	return sql(a.User, a, `ALTER ROLE CURRENT_USER PASSWORD '{password}';
SELECT format('CREATE DATABASE %I', '{database}') WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = '{database}') \gexec
`)
}

// Admit gives a tenant its role and database, unless it has them. The database takes no connection until it is
// closed to the other tenants.
func (a Account) Admit(kind string) Script {
	if kind != Postgres {
		return Script{}
	}
	return sql(servers[kind].user, a, `SELECT pg_advisory_lock(1);
REVOKE CONNECT ON DATABASE postgres, template1 FROM PUBLIC;
SELECT 'CREATE ROLE "{name}"' WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = '{name}') \gexec
ALTER ROLE "{name}" LOGIN PASSWORD '{password}';
SELECT 'CREATE DATABASE "{name}" OWNER "{name}" TEMPLATE template0 ALLOW_CONNECTIONS false' WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = '{name}') \gexec
REVOKE ALL ON DATABASE "{name}" FROM PUBLIC;
ALTER DATABASE "{name}" ALLOW_CONNECTIONS true;
`)
}

// Evict drops a tenant's data.
func (a Account) Evict(kind string) Script {
	if kind != Postgres {
		return Script{Command: []string{"sh", "-c", `redis-cli -n "$0" flushdb | grep -x OK`, a.Database}}
	}
	return sql(servers[kind].user, a, `SELECT pg_advisory_lock(1);
SELECT 'ALTER DATABASE "{name}" ALLOW_CONNECTIONS false' FROM pg_database WHERE datname = '{name}' \gexec
SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}';
DROP DATABASE IF EXISTS "{name}";
DROP ROLE IF EXISTS "{name}";
`)
}
