package stack

import "slices"

// Order sorts names so that each comes after its dependencies, in linear time. Dependencies outside names are
// ignored. If there is a cycle, it returns its members instead, with the first repeated at the end.
func Order(names []string, dependencies func(name string) []string) (order, cycle []string) {
	const (
		unvisited = iota + 1
		onPath
		done
	)
	marks := make(map[string]int, len(names))
	for _, name := range names {
		marks[name] = unvisited
	}
	var path []string
	var visit func(name string) bool
	visit = func(name string) bool {
		if marks[name] == onPath {
			cycle = slices.Concat(path[slices.Index(path, name):], []string{name})
			return false
		}
		if marks[name] != unvisited {
			return true
		}
		marks[name], path = onPath, append(path, name)
		for _, dependency := range dependencies(name) {
			if !visit(dependency) {
				return false
			}
		}
		marks[name], path, order = done, path[:len(path)-1], append(order, name)
		return true
	}
	for _, name := range names {
		if !visit(name) {
			return nil, cycle
		}
	}
	return order, nil
}

// Reach returns roots and every name that edges lead to from them.
func Reach(roots []string, edges func(name string) []string) map[string]bool {
	reached := make(map[string]bool, len(roots))
	for queue := slices.Clone(roots); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !reached[name] {
			reached[name] = true
			queue = append(queue, edges(name)...)
		}
	}
	return reached
}
