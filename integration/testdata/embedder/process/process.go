// Package process describes what a library could change about its host on Linux.
package process

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"runtime"
	"strings"
	"syscall"
)

// Settings returns signal handlers, limits, privileges, variables and the like.
func Settings() string {
	status, _ := os.ReadFile("/proc/self/status")
	limits, _ := os.ReadFile("/proc/self/limits")
	dir, _ := os.Getwd()
	lines := regexp.MustCompile(`(?m)^(Umask|Sig(Ign|Cgt)|Cap\w+|NoNewPrivs|Seccomp\w*|Cpus_allowed|THP_enabled):.*$`).FindAllString(string(status), -1)
	var inheritable []int
	for fd := range 256 {
		if flags, _, errno := syscall.Syscall(syscall.SYS_FCNTL, uintptr(fd), syscall.F_GETFD, 0); errno == 0 && flags&syscall.FD_CLOEXEC == 0 {
			inheritable = append(inheritable, fd)
		}
	}
	return fmt.Sprintln(strings.Join(lines, "\n"), string(limits), dir, os.Environ(), inheritable, runtime.GOMAXPROCS(0), attributes(),
		http.DefaultClient.Timeout, http.DefaultTransport.(*http.Transport).TLSClientConfig)
}

// FinishedChildren says whether this process has ever waited for a child.
func FinishedChildren() string {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage)
	return fmt.Sprintln("finished children:", usage.Minflt > 0, err)
}

// Children says "no child processes" unless there is one, alive or a zombie.
func Children() string {
	_, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
	return fmt.Sprintln("children:", err)
}
