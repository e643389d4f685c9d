#include "textflag.h"

#define SYS_write 1

// The kernel calls this as a C function, and restores every register afterwards.
// With SA_SIGINFO, SI points at a structure that starts with the signal's number.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ ·pipeFD(SB), DI
	MOVQ $1, DX
	MOVQ $SYS_write, AX
	SYSCALL
	RET

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	LEAQ handler<>(SB), AX
	MOVQ AX, ret+0(FP)
	RET
