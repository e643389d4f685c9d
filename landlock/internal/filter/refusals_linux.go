package filter

import (
	"encoding/binary"
	"sync"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// isReported reports whether a verdict is a refusal that can explain a failure. ENOSYS
// is none: every program tries those calls, and falls back.
func isReported(verdict uint32) bool {
	return verdict == unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM) || verdict == unix.SECCOMP_RET_ERRNO|uint32(unix.EPROTONOSUPPORT)
}

// IsForeign reports whether a trapped call belongs to another ABI, in which its number
// means something else.
func IsForeign(arch uint32) bool { return arch != auditArch }

// unsupervised interprets the parts that every sandbox has.
var unsupervised = sync.OnceValues(func() (*bpf.VM, error) {
	var program []bpf.Instruction
	for _, i := range Link(0) {
		program = append(program, bpf.RawInstruction{Op: i.Code, Jt: i.Jt, Jf: i.Jf, K: i.K}.Disassemble())
	}
	return bpf.NewVM(program)
})

// Refusal returns the name and the errno of a call that was trapped only to be refused
// and reported, or else an errno of 0. It asks the same program that refuses the call
// where there is no supervisor, so the two cannot disagree.
func Refusal(number uint32, args [6]uint64) (name string, errno unix.Errno) {
	if name = refusedName(number); name == "" {
		return "", 0
	}
	// A struct seccomp_data, in the big-endian words that the interpreter loads.
	words := [16]uint32{number, auditArch}
	for i, arg := range args {
		words[4+2*i], words[5+2*i] = uint32(arg), uint32(arg>>32)
	}
	data, _ := binary.Append(nil, binary.BigEndian, words) // cannot fail
	vm, err := unsupervised()
	if err != nil {
		return name, unix.EPERM
	}
	verdict, _ := vm.Run(data) // an error gives 0, which refuses
	switch {
	case isReported(uint32(verdict)):
		return name, unix.Errno(verdict & unix.SECCOMP_RET_DATA)
	case verdict == 0:
		return name, unix.EPERM
	}
	return "", 0
}
