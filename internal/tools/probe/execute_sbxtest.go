//go:build sbxtest

package probe

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/netproxy"
)

// execute breaks, in a test build, the guarantees that no backend keeps: the
// words proxy, environment and retry in SBX_TEST_WEAKEN. The word sandbox leaves
// out the backend altogether.
func (s *suite) execute(request run.Request, observer run.Observer) (run.Outcome, error) {
	environ := s.environ
	weakened := strings.Split(os.Getenv("SBX_TEST_WEAKEN"), ",")
	if slices.Contains(weakened, "sandbox") {
		return unconfined(request, environ)
	}
	if slices.Contains(weakened, "environment") {
		_, withheld := request.Policy.Profile.FilterEnv(environ)
		request.Env = slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			return !slices.Contains(withheld, name)
		})
	}
	if standIn := request.AdjustProxy; standIn != nil && slices.Contains(weakened, "proxy") {
		request.AdjustProxy = func(config *netproxy.Config) {
			standIn(config)
			config.Profile = allowEverything()
		}
	}
	result, err := confined(request, observer)
	if err == nil && result.ExitCode != 0 && slices.Contains(weakened, "retry") {
		_ = exec.Command(request.Args[0], request.Args[1:]...).Run()
	}
	return result, err
}

func unconfined(request run.Request, environ []string) (run.Outcome, error) {
	files := []uintptr{0, 1, 2}
	for _, fd := range request.KeepFDs {
		for len(files) <= fd {
			files = append(files, ^uintptr(0)) // closed
		}
		files[fd] = uintptr(fd)
	}
	pid, err := syscall.ForkExec(request.Args[0], request.Args, &syscall.ProcAttr{Env: environ, Files: files})
	if err != nil {
		return run.Outcome{}, err
	}
	process, _ := os.FindProcess(pid)
	state, err := process.Wait()
	return run.Outcome{ExitCode: state.ExitCode()}, err
}
