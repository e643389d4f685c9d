// Package sigcatch delivers signals on channels, as os/signal does.
//
// os/signal starts two threads and makes a round trip to one of them for each
// signal that it is asked about, which is a twentieth of sbx's start-up. On Linux
// this package installs a handler of its own instead, which writes to a pipe.
//
// A signal has one channel at a time. Until Stop, os/signal is not told of it,
// but signal.Ignore still takes effect.
package sigcatch
