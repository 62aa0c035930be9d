// Package tritontest is a stand-in for a Triton data centre, written from the source of sdc-cloudapi and sdc-docker.
// It has a CloudAPI, and on request a Docker endpoint in front of a real engine, whose containers are then machines.
package tritontest

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
)

// Account is the one that a stand-in has.
const Account = "acme"

// Machine is one as CloudAPI shows it. It is spelled out apart from the client's, so that the two check each other.
type Machine struct {
	ID        string         `json:"id"`
	Name      string         `json:"name"`
	Brand     string         `json:"brand"`
	State     string         `json:"state"`
	Image     string         `json:"image"`
	IPs       []string       `json:"ips"`
	PrimaryIP string         `json:"primaryIp,omitempty"`
	Docker    bool           `json:"docker,omitempty"`
	Protected bool           `json:"deletion_protection"`
	Tags      map[string]any `json:"tags"`
	Created   time.Time      `json:"created"`
	Updated   time.Time      `json:"updated"`
}

const labelPrefix = "docker:label:"

// Composed returns a machine that Compose has started.
func Composed(project, service string, number int) Machine {
	const prefix = labelPrefix + "com.docker.compose."
	return Machine{Name: project + "_" + service + "_" + strconv.Itoa(number), State: "running", Docker: true, Tags: map[string]any{
		"sdc_docker": true, prefix + "project": project, prefix + "service": service, prefix + "container-number": strconv.Itoa(number),
		prefix + "oneoff": "False", prefix + "version": "1.9.0",
	}}
}

// version is a machine from the moment when CloudAPI shows it so.
type version struct {
	Machine
	from time.Time
}

// Faults are what goes wrong in a data centre.
type Faults struct {
	// Lag is how long CloudAPI takes to show a change.
	Lag time.Duration
	// PageSize, if set, is the most that a page holds.
	PageSize int
	// Throttled is how many of the next requests are refused for coming too fast.
	Throttled int
	// BrokenFrom, if set, fails the pages from that offset on. ShortPages sends fewer machines than are announced.
	BrokenFrom int
	ShortPages bool
	// Unlisted machines are left out of listings, as when pages shift.
	Unlisted []string
	// Unprovisioned is how many of the next machines fail to provision.
	Unprovisioned int
}

// DataCentre is the stand-in.
type DataCentre struct {
	// URL is CloudAPI's, and KeyFile holds a key that it accepts.
	URL, KeyFile string
	// DockerHost is set by WithDocker.
	DockerHost string

	t      testing.TB
	engine *engine
	docker http.Handler

	mu   sync.Mutex
	keys map[string]ssh.PublicKey
	// order has the machines' ids, oldest first.
	order    []string
	history  map[string][]version
	faults   Faults
	requests []string
}

// New starts a data centre with no machine, on loopback.
func New(t testing.TB) *DataCentre {
	t.Helper()
	d := &DataCentre{t: t, keys: map[string]ssh.PublicKey{}, history: map[string][]version{}}
	key := NewKey(t, "ecdsa256")
	d.Admit(key.Public)
	server := httptest.NewServer(d.CloudAPI())
	t.Cleanup(server.Close)
	d.URL, d.KeyFile = server.URL, key.File
	return d
}

// Env returns the variables that lead to it.
func (d *DataCentre) Env() []string {
	return []string{"TRITON_URL=" + d.URL, "TRITON_ACCOUNT=" + Account, "TRITON_KEY_FILE=" + d.KeyFile, "TRITON_DOCKER_HOST=" + d.DockerHost}
}

// Admit adds a key to the account.
func (d *DataCentre) Admit(key ssh.PublicKey) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.keys[ssh.FingerprintLegacyMD5(key)] = key
}

// Set replaces the faults.
func (d *DataCentre) Set(faults Faults) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults = faults
}

// Requests returns those that have come since the last call, as in "GET /acme/machines?…" or "docker GET /_ping".
func (d *DataCentre) Requests() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	requests := d.requests
	d.requests = nil
	return requests
}

func newContainerID() string {
	id := make([]byte, 32)
	rand.Read(id)
	return hex.EncodeToString(id)
}

func uuidOf(container string) string {
	return container[:8] + "-" + container[8:12] + "-" + container[12:16] + "-" + container[16:20] + "-" + container[20:32]
}

// Add makes a machine with nothing behind it, and returns its id.
func (d *DataCentre) Add(m Machine) string {
	d.mu.Lock()
	defer d.mu.Unlock()
	m.ID = uuidOf(newContainerID())
	d.record(m, 0)
	return m.ID
}

// Change gives a machine another state, as of its own accord.
func (d *DataCentre) Change(id, state string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pass(id, state)
}

// pass takes a machine through some states, one shortly after the other. It needs d.mu.
func (d *DataCentre) pass(id string, states ...string) {
	m := d.actual(id)
	for n, state := range states {
		m.State = state
		d.record(m, time.Duration(n)*100*time.Millisecond)
	}
}

// record needs d.mu. As in Triton, the time of a change is known only to the second.
func (d *DataCentre) record(m Machine, delay time.Duration) {
	now := time.Now().Add(delay)
	m.Brand, m.Image, m.Created, m.Updated = "lx", "2b683a82-a066-11e3-97ab-2faa44701c5a", now.UTC().Truncate(time.Millisecond), now.UTC().Truncate(time.Second)
	if m.IPs == nil {
		m.IPs = []string{}
	}
	if earlier := d.history[m.ID]; earlier == nil {
		d.order = append(d.order, m.ID)
	} else if m.Created = earlier[0].Created; d.actual(m.ID).State == "deleted" {
		return
	}
	d.history[m.ID] = append(d.history[m.ID], version{m, now.Add(d.faults.Lag)})
}

// actual returns a machine as it is, whatever CloudAPI shows. It needs d.mu.
func (d *DataCentre) actual(id string) Machine {
	if versions := d.history[id]; len(versions) > 0 {
		return versions[len(versions)-1].Machine
	}
	return Machine{}
}

// shown needs d.mu.
func (d *DataCentre) shown(id string, now time.Time) (Machine, bool) {
	for _, v := range slices.Backward(d.history[id]) {
		if !v.from.After(now) {
			return v.Machine, true
		}
	}
	return Machine{}, false
}

// States counts the machines that CloudAPI shows now, by state, as in {"deleted":1,"running":2}.
func (d *DataCentre) States() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	counts, now := map[string]int{}, time.Now()
	for _, id := range d.order {
		if m, shown := d.shown(id, now); shown {
			counts[m.State]++
		}
	}
	data, _ := json.Marshal(counts) // plain data always marshals
	return string(data)
}
