//go:build !cgo

#include "textflag.h"

// The runtime's entry code calls this function, if there is one, before it does anything else.
DATA  _cgo_init+0(SB)/8, $·beforeRuntime(SB)
GLOBL _cgo_init(SB), NOPTR, $8
