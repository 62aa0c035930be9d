package composefile

import "tutti/internal/stack"

// Pulls is Images with word of the builds that those images come from, whether or not their services are selected.
func (l *Loaded) Pulls() *stack.Stack {
	result := l.Images()
	l.addBuilders(result.Services, nil)
	return result
}
