// Package safefile is how sbx, outside the sandbox, touches files that a
// sandboxed command may have prepared for it, in this run or any earlier one.
//
// Three rules keep such a command from steering sbx:
//
//   - A [Resolver] refuses a path that passes through a link which a run could
//     have made. It knows that from the history of writable directories, which
//     [Resolver.BeginRun] keeps.
//   - A path that has been resolved is opened without following any link, since
//     a command that is still running could add one in between.
//   - A file is read only if it is a regular one within a size limit, and is
//     written only by renaming a new file onto its name. So a FIFO cannot stall
//     sbx, and a link cannot redirect a write.
package safefile
