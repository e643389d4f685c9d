//go:build generate

package main

import (
	seccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"
)

// rule gives a call an action if all its conditions hold.
type rule struct {
	call       string
	action     seccomp.ScmpAction
	conditions []seccomp.ScmpCondition
}

const allow, notify = seccomp.ActAllow, seccomp.ActNotify

func fail(errno unix.Errno) seccomp.ScmpAction { return seccomp.ActErrno.SetReturnCode(int16(errno)) }

func when(action seccomp.ScmpAction, call string, conditions ...seccomp.ScmpCondition) rule {
	return rule{call, action, conditions}
}

func calls(action seccomp.ScmpAction, names ...string) []rule {
	var rules []rule
	for _, name := range names {
		rules = append(rules, when(action, name))
	}
	return rules
}

func ioctls(action seccomp.ScmpAction, requests ...uint64) []rule {
	var rules []rule
	for _, request := range requests {
		rules = append(rules, when(action, "ioctl", is(1, request)))
	}
	return rules
}

func masked(arg uint, mask, value uint64) seccomp.ScmpCondition {
	return seccomp.ScmpCondition{Argument: arg, Op: seccomp.CompareMaskedEqual, Operand1: mask, Operand2: value}
}

// is compares an int argument. The kernel ignores the upper half of the
// register, so the filter must too, or junk there would slip past a rule.
func is(arg uint, value uint64) seccomp.ScmpCondition { return masked(arg, 0xffffffff, value) }

func has(arg uint, bits uint64) seccomp.ScmpCondition { return masked(arg, bits, bits) }

func notNull(arg uint) seccomp.ScmpCondition {
	return seccomp.ScmpCondition{Argument: arg, Op: seccomp.CompareNotEqual}
}
