package docker

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"tutti/internal/target"
)

func driverOver(t *testing.T, engine http.HandlerFunc) *Driver {
	t.Helper()
	server := httptest.NewServer(engine)
	t.Cleanup(server.Close)
	d, err := New(target.Connection{Host: "tcp://" + server.Listener.Addr().String()}, "p", nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d
}

func TestRepliesWithValuesThatTheLibraryRefuses(t *testing.T) {
	const odd = `{"Name": "odd", "IPAM": {"Config": [{"Subnet": "fd05::/64", "Gateway": "fd05::1/64", "AuxiliaryAddresses": {"a": "none"}}, {"Subnet": "10.1.0.0/24", "Gateway": "<nil>"}]}}`
	const config = `{"ExposedPorts": {"9091-9092/tcp": {}, "80/tcp": {}, "http": {}}, "Env": ["A=b"]}`
	d := driverOver(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.41")
		fmt.Fprint(w, map[string]string{
			"/networks":          `[{"Name": "first"}, ` + odd + `]`,
			"/networks/odd":      odd,
			"/containers/json":   `[{"Id": "c", "Ports": [{"IP": "localhost", "PublicPort": 80}], "NetworkSettings": {"Networks": {"odd": {"IPv6Gateway": "fd05::1/64", "MacAddress": "x"}}}}]`,
			"/containers/c/json": `{"Id": "c", "Config": ` + config + `, "HostConfig": {"Dns": ["", "resolver"], "Memory": 9007199254740993}, "NetworkSettings": {"Ports": {"9091-9092/tcp": null}}}`,
			"/images/i/json":     `{"Id": "i", "Config": ` + config + `}`,
			"/info":              `{"Name": "engine", "DefaultAddressPools": [{"Base": "10.0.0.0", "Size": 24}]}`,
		}[strings.TrimPrefix(r.URL.Path, "/v1.41")])
	})
	api, ctx := d.api(), t.Context()
	if listed, err := api.NetworkList(ctx, client.NetworkListOptions{}); err != nil || len(listed.Items) != 2 || listed.Items[1].IPAM.Config[0].Gateway.String() != "fd05::1" {
		t.Errorf("networks: %+v, %v", listed, err)
	}
	if found, err := api.NetworkInspect(ctx, "odd", client.NetworkInspectOptions{}); err != nil || found.Network.IPAM.Config[1].Subnet.String() != "10.1.0.0/24" {
		t.Errorf("a network: %+v, %v", found.Network, err)
	}
	if publishers, err := d.Publishers(ctx); err != nil || len(publishers) != 1 {
		t.Errorf("containers: %+v, %v", publishers, err)
	}
	if info, err := api.Info(ctx, client.InfoOptions{}); err != nil || info.Info.Name != "engine" {
		t.Errorf("info: %+v, %v", info, err)
	}
	found, err := api.ContainerInspect(ctx, "c", client.ContainerInspectOptions{})
	if err != nil || found.Container.HostConfig.Memory != 9007199254740993 {
		t.Fatalf("a container: %s, %v", found.Raw, err)
	}
	image, err := d.imageDefaults(ctx, "i")
	for _, ports := range []network.PortSet{found.Container.Config.ExposedPorts, image.ExposedPorts} {
		if got := string(encode(ports)); err != nil || got != `{"80/tcp":{},"9091/tcp":{},"9092/tcp":{}}` {
			t.Errorf("exposed ports: %s, %v", got, err)
		}
	}
}

func TestAnEngineIsUpgradedAndDowngraded(t *testing.T) {
	var speaks atomic.Value
	d := driverOver(t, func(w http.ResponseWriter, r *http.Request) {
		version := speaks.Load().(string)
		if w.Header().Set("Api-Version", version); r.URL.Path != "/_ping" && !strings.HasPrefix(r.URL.Path, "/v"+version+"/") {
			http.Error(w, "client version is too old", http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"ServerVersion": %q}`, version)
	})
	for _, version := range []string{"1.41", "1.52", "1.44"} {
		speaks.Store(version)
		if _, err := d.api().ContainerInspect(t.Context(), "c", client.ContainerInspectOptions{}); err != nil {
			t.Fatalf("under %s: %v", version, err)
		}
		if facts, err := d.Facts(t.Context()); err != nil || facts.version != version || d.api().ClientVersion() != version {
			t.Errorf("under %s it speaks %s, and knows %+v: %v", version, d.api().ClientVersion(), facts, err)
		}
	}
}

// Podman takes a name that no volume has as a prefix, though only for a removal.
func TestPodmanIsAskedToRemoveOnlyAVolumeThatExists(t *testing.T) {
	var deleted atomic.Bool
	d := driverOver(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Api-Version", "1.44")
		w.Header().Set("Libpod-Api-Version", "5.8.2")
		if r.Method == http.MethodDelete {
			deleted.Store(true)
		} else if r.URL.Path != "/_ping" {
			http.NotFound(w, r)
		}
	})
	if err := d.RemoveVolume(t.Context(), "shop_data"); err != nil || deleted.Load() {
		t.Errorf("shop_data_backup was deleted: %v, %v", deleted.Load(), err)
	}
}

func TestImagesAreListedWhileOthersAreDeleted(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusInternalServerError} {
		var refusals atomic.Int32
		d := driverOver(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Api-Version", "1.41")
			if strings.HasSuffix(r.URL.Path, "/images/json") && refusals.Add(-1) >= 0 {
				http.Error(w, "content digest sha256:f0b7: not found", status)
				return
			}
			fmt.Fprint(w, `[{"Id": "stays"}]`)
		})
		refusals.Store(2)
		if ids, err := d.ImageIDs(t.Context()); err != nil || len(ids) != 1 {
			t.Errorf("after two refusals with %d: %v, %v", status, ids, err)
		}
		refusals.Store(100)
		if _, err := d.ImageIDs(t.Context()); err == nil || !strings.Contains(err.Error(), "content digest") {
			t.Errorf("a store that stays broken gave %v", err)
		}
	}
}
