// Package landlock is sbx's Linux backend.
//
// Landlock and seccomp are the floor on every host. Two further mechanisms
// close what they leave open, and a host may lack either: the enclosure, made
// of namespaces, and the supervisor, which answers system calls through a
// seccomp listener. Open finds out which the host has, makes a plan as data,
// and has a second process apply it.
//
// That process is this same program, started again: importing the package adds
// the code that takes over then, before main. On other systems the package is empty.
package landlock
