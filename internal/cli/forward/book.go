package forward

import (
	"cmp"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"tutti/internal/host/home"
	"tutti/internal/stack"
	"tutti/internal/target/local/driver"
)

// portBook remembers, by service and name, the ports of this machine that `forward` and `intercept` use for one stack.
type portBook map[string]bookedPort

type bookedPort struct {
	Port int `json:"port"`
	// Asked is what the file asked for when the port was chosen.
	Asked int `json:"asked,omitempty"`
}

// Reserve returns the address that a port of a service has, or will have, while it is forwarded.
func Reserve(dir home.Dir, stackID, service string, forward stack.Forward) (address stack.Address, err error) {
	err = withPortBook(dir, stackID, func(book portBook) error {
		port, err := book.port(service, forward)
		address = stack.LoopbackAddress(forward.Protocol, port)
		return err
	})
	return address, err
}

// withPortBook locks a stack's book, and stores what use makes of it.
func withPortBook(dir home.Dir, stackID string, use func(portBook) error) error {
	if err := os.MkdirAll(dir.Stack(stackID), 0o700); err != nil {
		return dir.Explain(err)
	}
	file, err := os.OpenFile(filepath.Join(dir.Stack(stackID), "forwards.json"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return dir.Explain(err)
	}
	defer file.Close()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	book := portBook{}
	before, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if json.Unmarshal(before, &book) != nil || book == nil { // one that is damaged costs only the ports that were picked
		book = portBook{}
	}
	if err := use(book); err != nil {
		return err
	}
	after, _ := json.Marshal(book) // plain data always marshals
	_, err = file.WriteAt(after, 0)
	return dir.Explain(cmp.Or(err, file.Truncate(int64(len(after)))))
}

// port returns the port that was last used, and otherwise settles one.
func (b portBook) port(service string, forward stack.Forward) (int, error) {
	if booked, ok := b[service+"/"+forward.Name]; ok && booked.Asked == forward.Publish {
		return booked.Port, nil
	} else if forward.Publish == 0 {
		return b.pick(service, forward)
	}
	b.note(service, forward, forward.Publish)
	return forward.Publish, nil
}

func (b portBook) pick(service string, forward stack.Forward) (int, error) {
	port, err := driver.FreePort(b.has)
	if err == nil {
		b.note(service, forward, port)
	}
	return port, err
}

func (b portBook) has(port int) bool {
	for _, booked := range b {
		if booked.Port == port {
			return true
		}
	}
	return false
}

func (b portBook) note(service string, forward stack.Forward, port int) {
	b[service+"/"+forward.Name] = bookedPort{port, forward.Publish}
}
