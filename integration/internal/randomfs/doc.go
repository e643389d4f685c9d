// Package randomfs makes seeded random sequences of Linux file calls and logs
// their results, so that the log of a sandboxed run can be compared with that
// of the bare kernel.
//
// A sequence never leaves its base directory: the only ".." in any path or link
// follows a directory that no call touches.
package randomfs
