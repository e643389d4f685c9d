// Package paths compares absolute, clean paths as text.
package paths

import "strings"

// Parent returns the directory that holds path, or "" for the root.
func Parent(path string) string {
	switch i := strings.LastIndexByte(path, '/'); {
	case i > 0:
		return path[:i]
	case i == 0 && len(path) > 1:
		return "/"
	default:
		return ""
	}
}

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	if dir == "/" {
		return strings.HasPrefix(path, "/")
	}
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

// Join puts name below dir. Unlike filepath.Join it keeps "..", whose meaning
// depends on the links before it.
func Join(dir, name string) string {
	if dir == "/" {
		return "/" + name
	}
	return dir + "/" + name
}
