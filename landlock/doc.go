// Package landlock is sbx's Linux backend.
//
// Landlock and seccomp are the floor on every host. Two further mechanisms
// close what they leave open, and a host may lack either: namespaces, and the
// supervisor, which answers system calls through a seccomp listener. Open finds
// out which the host has, makes a plan as data, and has a helper process apply it.
//
// The helper is this same program, started again: see Init. On other systems the package is empty.
package landlock
