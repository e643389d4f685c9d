// Package procs finds the processes of one run of sbx, and what they use. It
// works only on Linux.
package procs
