#include "textflag.h"

#define SYS_clone 56

// func cloneOnStack(flags, stack uintptr, t *Thread) (pid, errno uintptr)
TEXT ·cloneOnStack(SB), NOSPLIT|NOFRAME, $0-40
	MOVQ flags+0(FP), DI
	MOVQ stack+8(FP), SI
	MOVQ t+16(FP), R12
	SUBQ $16, SI
	MOVQ R12, 0(SI) // the argument of runChild
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	MOVL $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ   child
	JMI   failed
	MOVQ  AX, pid+24(FP)
	MOVQ  $0, errno+32(FP)
	RET

failed:
	NEGQ AX
	MOVQ $0, pid+24(FP)
	MOVQ AX, errno+32(FP)
	RET

child:
	CALL ·runChild(SB)
	INT  $3 // not reached
