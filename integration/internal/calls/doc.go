// Package calls holds sets of raw Linux system calls: every way to create a
// file, to change its metadata, to signal a process, and so on. A test runs a
// set through the helper program, sandboxed and bare, and compares the errnos.
//
// The tests may run as root, so each call must be harmless if it gets through.
// It acts on what the test made, or has arguments that the kernel rejects.
package calls
