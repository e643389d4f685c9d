package integration

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// Nothing that a command does may make the supervisor grow without bound, or leave
// it unable to serve other calls.

var growths = map[string]func() error{
	"sockets":   churnSockets,
	"terminals": churnTerminals,
	"links":     followLongLinks,
	"hoard":     hoardSockets,
	"depth":     digDeep,
	"waiters":   blockManyOpens,
}

func init() {
	harness.Register("grow", func(args []string) int {
		if err := errors.Join(growths[args[0]](), os.WriteFile("still-works", nil, 0o644)); err != nil {
			fmt.Println(err)
			return 1
		}
		return 0
	})
}

// grow runs one of growths, bare and then sandboxed, with 1024 descriptors and
// 256 MiB of data for each process, sbx's included.
func grow(w *harness.World, name string) (bare, sandboxed harness.Result) {
	limited := []string{"sh", "-c", `ulimit -n 1024 && ulimit -d 262144 && exec "$@"`, "sh"}
	command := []string{harness.Helper, "grow", name}
	bare = w.In(w.Mkdir("~/control")).Bare(slices.Concat(limited, command)...)
	if w.Host.HasListener() {
		command = append(command, "supervised")
	}
	return bare.OK(), w.Run(w.Command(slices.Concat(limited, []string{w.Binary, "exec", "--"}, command)...)).OK()
}

var anyLoopbackPort = &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}

// churnSockets opens and closes 20,000 sockets, some of them bound, while one waits to be used.
func churnSockets() error {
	patient, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
	for i := 0; i < 20_000 && err == nil; i++ {
		var fd int
		if fd, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0); err == nil && i%4 == 0 {
			err = unix.Bind(fd, anyLoopbackPort)
		}
		if err == nil && i%8 == 0 {
			err = unix.Listen(fd, 1)
		}
		unix.Close(fd)
	}
	return errors.Join(err, unix.Bind(patient, anyLoopbackPort))
}

// churnTerminals has 300 terminals open at once, and then needs as many descriptors for sockets.
func churnTerminals() error {
	var open []int
	for range 300 {
		fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0)
		if err != nil {
			return err
		}
		open = append(open, fd)
	}
	for _, fd := range open {
		unix.Close(fd)
	}
	for range 700 {
		fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)
		if err = errors.Join(err, unix.Listen(fd, 1)); err != nil {
			return err
		}
	}
	return nil
}

// followLongLinks creates a file through links of 40,000 components in all.
func followLongLinks() error {
	next := "/proc/self/cwd"
	for i := range 20 {
		name := "link" + strconv.Itoa(i)
		if i > 0 {
			next = strings.Repeat("./", 2000) + next
		}
		if err := os.Symlink(next, name); err != nil {
			return err
		}
		next = name
	}
	return os.WriteFile(next+"/file", nil, 0o644)
}

func TestSupervisorKeepsNothingThatTheCommandHasClosed(t *testing.T) {
	for _, name := range []string{"sockets", "terminals", "links"} {
		t.Run(name, func(t *testing.T) {
			harness.EachHost(t, func(_ *testing.T, w *harness.World) {
				_, sandboxed := grow(w, name)
				sandboxed.Quiet()
			})
		})
	}
}

// hoardSockets binds up to 1,000 sockets and keeps them.
func hoardSockets() error {
	for i := range 1000 {
		name := "socket" + strconv.Itoa(i)
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		if err == nil {
			err = unix.Bind(fd, &unix.SockaddrUnix{Name: name})
		}
		if err == nil {
			err = unix.Listen(fd, 1)
		}
		if err != nil {
			_, missing := os.Lstat(name)
			fmt.Printf("%v after %d hundred; left a node: %t\n", err, i/100, missing == nil)
			return nil
		}
	}
	fmt.Println("all")
	return nil
}

// digDeep makes a chain of up to 3,000 directories, and removes it.
func digDeep() (err error) {
	depth, outcome := 0, "all"
	for ; depth < 3000; depth++ {
		if err := errors.Join(unix.Mkdir("d", 0o755), unix.Chdir("d")); err != nil {
			outcome = fmt.Sprintf("too long: %t after %d thousand", errors.Is(err, unix.ENAMETOOLONG), depth/1000)
			break
		}
	}
	fmt.Println(outcome)
	for ; depth > 0 && err == nil; depth-- {
		err = errors.Join(unix.Chdir(".."), unix.Rmdir("d"))
	}
	return err
}

// blockManyOpens has 400 threads open a FIFO, and lets them go once one has been
// refused or, where none will be, at once.
func blockManyOpens() error {
	const threads = 400
	if err := unix.Mkfifo("fifo", 0o600); err != nil {
		return err
	}
	results := make(chan error, threads)
	for range threads {
		go func() {
			fd, err := unix.Open("fifo", unix.O_WRONLY, 0)
			unix.Close(fd)
			results <- err
		}()
	}
	var refused error
	waiting := threads
	if slices.Contains(os.Args, "supervised") {
		refused, waiting = <-results, waiting-1
	}
	// This open is trapped too, and so shows that the supervisor still serves.
	if _, err := unix.Open("fifo", unix.O_RDWR, 0); err != nil {
		return err
	}
	for range waiting {
		if err := <-results; err != nil && (refused == nil || err != unix.ENFILE) {
			return err
		}
	}
	if refused == nil {
		refused = errors.New("all")
	}
	fmt.Println(refused)
	return nil
}

func TestSupervisorRefusesPastItsLimitsAndGoesOn(t *testing.T) {
	for name, want := range map[string]struct{ stdout, notice string }{
		"hoard":   {"too many open files in system after 8 hundred; left a node: false\n", "raise `ulimit -n`"},
		"depth":   {"too long: true after 2 thousand\n", "more than 64 directories"},
		"waiters": {"too many open files in system\n", "raise `ulimit -n`"},
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachHost(t, func(_ *testing.T, w *harness.World) {
				bare, sandboxed := grow(w, name)
				bare.StdoutIs("all\n")
				if w.Host.HasListener() {
					sandboxed.StdoutIs(want.stdout).StderrHas(want.notice)
				} else {
					sandboxed.StdoutIs("all\n")
				}
			})
		})
	}
}
