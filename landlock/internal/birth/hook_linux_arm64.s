//go:build !cgo

#include "textflag.h"

#define SYS_madvise 233
#define MADV_HUGEPAGE 14

// The runtime's entry code calls this function, if there is one, before it does anything else.
DATA  _cgo_init+0(SB)/8, $hook<>(SB)
GLOBL _cgo_init(SB), NOPTR, $8

TEXT hook<>(SB), NOSPLIT|NOFRAME, $0
	// As on amd64.
	MOVD $runtime·text(SB), R0
	AND  $~0xffff, R0
	MOVD $runtime·epclntab(SB), R1
	SUB  R0, R1
	MOVD $MADV_HUGEPAGE, R2
	MOVD $SYS_madvise, R8
	SVC
	JMP  ·beforeRuntime(SB)
