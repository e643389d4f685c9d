// Package greeting gives the example policy something to build.
package greeting

// Hello greets name.
func Hello(name string) string { return "hello, " + name }
