package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"

	"tutti/internal/host/gateway/localca"
	"tutti/internal/host/home"
)

// The local ports lie below those that endpoints get, and below every system's ports for outgoing connections.
const (
	firstLocalPort = 12000
	lastLocalPort  = 19999
)

// LocalPorts returns the ports of all stacks' local sites. The first call chooses them, and the state folder
// remembers them. It needs no gateway, and starts none.
func LocalPorts(dir home.Dir) (Ports, error) { return localPorts(dir.Gateway()) }

// MoveLocalPorts chooses other ports, for when a PortError says that one is taken. The next Put opens them.
func MoveLocalPorts(dir home.Dir) (Ports, error) {
	chosen, err := chooseLocalPorts()
	if err == nil {
		err = home.ReplaceFile(localPortsFile(dir.Gateway()), chosen)
	}
	if err != nil {
		return Ports{}, err
	}
	return LocalPorts(dir)
}

// LocalAuthority returns the authority that signs for local sites, and makes it the first time. It needs no gateway.
func LocalAuthority(dir home.Dir) (*localca.Authority, error) { return localca.Open(dir.Gateway()) }

func localPortsFile(dir string) string { return filepath.Join(dir, "ports.json") }

func localPorts(dir string) (Ports, error) {
	ports, err := storedLocalPorts(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		return ports, err
	}
	chosen, err := chooseLocalPorts()
	if err == nil {
		_, err = home.CreateFile(localPortsFile(dir), chosen)
	}
	if err != nil {
		return Ports{}, err
	}
	return storedLocalPorts(dir)
}

func storedLocalPorts(dir string) (ports Ports, _ error) {
	stored, err := os.ReadFile(localPortsFile(dir))
	if err != nil {
		return Ports{}, err
	}
	if json.Unmarshal(stored, &ports) != nil || !isPort(ports.HTTP) || !isPort(ports.HTTPS) || ports.HTTP == ports.HTTPS {
		return Ports{}, fmt.Errorf("%s does not hold two ports; delete it to have new ones chosen", localPortsFile(dir))
	}
	return ports, nil
}

// loadLocal takes up the ports and the authority as the folder has them now.
func (t *siteTable) loadLocal(dir string) (err error) {
	if t.localPorts, err = localPorts(dir); err != nil {
		return err
	}
	authority, err := localca.Open(dir)
	if err == nil && (t.authority == nil || !t.authority.Certificate().Equal(authority.Certificate())) {
		t.authority = authority
	}
	return err
}

// restoreLocal writes the ports again after their folder was deleted, so that the names keep their URLs.
func (t *siteTable) restoreLocal(dir string) error {
	if t.authority == nil {
		return nil
	}
	ports, _ := json.Marshal(t.localPorts) // plain data always marshals
	if _, err := home.CreateFile(localPortsFile(dir), ports); err != nil {
		return err
	}
	return t.authority.Restore(dir)
}

// chooseLocalPorts picks at random, so that state folders and users on one machine seldom meet.
func chooseLocalPorts() ([]byte, error) {
	isFree := func(port int) bool {
		listeners, err := new(binder).listenShared(sharedPort{number: port})
		closeAll(listeners)
		return err == nil
	}
	for range 100 {
		if port := firstLocalPort + rand.N(lastLocalPort-firstLocalPort); isFree(port) && isFree(port+1) {
			return json.Marshal(Ports{HTTP: port, HTTPS: port + 1})
		}
	}
	return nil, fmt.Errorf("no two ports between %d and %d are free for local names", firstLocalPort, lastLocalPort)
}
