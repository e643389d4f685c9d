// Package structure tests the shape of the module: that the released Go API is
// still there, and that the trusted core depends on nothing outside it.
package structure
