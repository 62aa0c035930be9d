package stack

import "time"

// Usage is what an instance has used, as of a moment.
type Usage struct {
	At time.Time `json:"-"`
	// CPU is the processor time since it started.
	CPU         time.Duration `json:"-"`
	Memory      uint64        `json:"memory_bytes"`
	MemoryLimit uint64        `json:"memory_limit_bytes,omitempty"`
	Processes   int           `json:"processes"`
	// Network is nil for an instance that shares the machine's.
	Network *Traffic `json:"network,omitempty"`
}

// Traffic counts bytes.
type Traffic struct {
	Received uint64 `json:"received_bytes"`
	Sent     uint64 `json:"sent_bytes"`
}
