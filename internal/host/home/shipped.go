package home

import "path/filepath"

// Shipped holds, on a server, the files that laptops have sent for its revisions.
func (d Dir) Shipped() string { return filepath.Join(string(d), "ship") }
