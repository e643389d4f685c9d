#include "textflag.h"

#define SYS_write 64

// The kernel calls this as a C function, and restores every register afterwards.
// With SA_SIGINFO, R1 points at a structure that starts with the signal's number.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVD ·pipeFD(SB), R0
	MOVD $1, R2
	MOVD $SYS_write, R8
	SVC
	RET

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	MOVD $handler<>(SB), R0
	MOVD R0, ret+0(FP)
	RET
