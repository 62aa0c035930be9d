package home

import (
	"os"
	"path/filepath"
)

// Server is the folder of what the agents of laptops keep on a server.
func (d Dir) Server() string { return filepath.Join(string(d), "server") }

func (d Dir) serverMark() string { return filepath.Join(d.Server(), "set-up") }

// MarkAsServer notes that a laptop has set this machine up to run its stacks.
func (d Dir) MarkAsServer() error { return ReplaceFile(d.serverMark(), nil) }

// IsServer reports whether MarkAsServer has been called.
func (d Dir) IsServer() bool {
	_, err := os.Stat(d.serverMark())
	return err == nil
}

// ShipCache is the folder of what a laptop remembers of the files and images that it has sent.
func (d Dir) ShipCache() string { return filepath.Join(string(d), "ship-cache") }
