package run

import "os"

// descendants returns the live processes below this one.
func descendants() []int {
	children := childrenByParent()
	found := []int{os.Getpid()}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i]) // processes came and went while the table was read, so it could hold a cycle
	}
	return found[1:]
}
