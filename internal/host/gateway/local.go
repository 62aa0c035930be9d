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

func localPorts(dir string) (ports Ports, _ error) {
	path := localPortsFile(dir)
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if stored, err = chooseLocalPorts(); err == nil {
			stored, err = home.CreateFile(path, stored)
		}
	}
	if err != nil {
		return Ports{}, err
	}
	if json.Unmarshal(stored, &ports) != nil || !isPort(ports.HTTP) || !isPort(ports.HTTPS) || ports.HTTP == ports.HTTPS {
		return Ports{}, fmt.Errorf("%s does not hold two ports; delete it to have new ones chosen", path)
	}
	return ports, nil
}

// chooseLocalPorts picks at random, so that state folders and users on one machine seldom meet.
func chooseLocalPorts() ([]byte, error) {
	isFree := func(port int) bool {
		listener, err := listenOnPort(port)
		return err == nil && listener.Close() == nil
	}
	for range 100 {
		if port := firstLocalPort + rand.N(lastLocalPort-firstLocalPort); isFree(port) && isFree(port+1) {
			return json.Marshal(Ports{HTTP: port, HTTPS: port + 1})
		}
	}
	return nil, fmt.Errorf("no two ports between %d and %d are free for local names", firstLocalPort, lastLocalPort)
}
