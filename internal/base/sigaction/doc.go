// Package sigaction does the two things that sbx needs to stand in for a command,
// and that os/signal cannot.
//
// To stop or die as the command did, sbx needs the kernel's default action. After
// signal.Reset the runtime's handler stays: it drops TSTP, and turns QUIT into a
// stack trace. And signal.Ignored does not know that TSTP, TTIN or TTOU was
// inherited as ignored. Both are one ordinary system call.
package sigaction
