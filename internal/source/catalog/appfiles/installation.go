package appfiles

import "tutti/internal/stack"

// Installation is what an install must know of the stack that has its name.
type Installation struct {
	// App is nil unless one is installed, or has left its data. It holds the secrets.
	App *stack.App `json:"app,omitempty"`
	// Folder is for the instance's files.
	Folder Folder `json:"folder"`
	// Exists is set if the stack is up or has data, and Down if it is not up.
	Exists bool `json:"exists"`
	Down   bool `json:"down"`
}
