package calls

// ForeignGetpid is a helper that calls getpid through the ABI "i386" or "x32",
// and exits 0 if that worked. Only amd64 has it.
const ForeignGetpid = "foreign-getpid"
