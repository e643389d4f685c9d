//go:build !cgo

#include "textflag.h"

#define SYS_arch_prctl 158
#define ARCH_SET_FS 0x1002
#define SYS_madvise 28
#define MADV_HUGEPAGE 14

// The runtime's entry code calls this function, if there is one, before it does anything else.
DATA  _cgo_init+0(SB)/8, $hook<>(SB)
GLOBL _cgo_init(SB), NOPTR, $8

GLOBL threadStorage<>(SB), NOPTR, $16

// On amd64 it then expects the first thread to have storage, whose word below
// the base is the current goroutine. It passes that in DI.
TEXT hook<>(SB), NOSPLIT|NOFRAME, $0
	MOVQ DI, threadStorage<>(SB)
	LEAQ threadStorage<>+8(SB), SI
	MOVQ $ARCH_SET_FS, DI
	MOVQ $SYS_arch_prctl, AX
	SYSCALL

	// Have the kernel read the binary from disk in large pieces. It would cache
	// single pages, and mapping those makes every later start up to a tenth slower.
	// This comes first, since code that has run is cached already. It may fail.
	LEAQ runtime·text(SB), DI
	ANDQ $~0xffff, DI // with the headers, so that the mapping stays whole
	LEAQ runtime·epclntab(SB), SI
	SUBQ DI, SI
	MOVQ $MADV_HUGEPAGE, DX
	MOVQ $SYS_madvise, AX
	SYSCALL
	JMP  ·beforeRuntime(SB)
