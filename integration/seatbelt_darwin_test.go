package integration

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// These tests cover what the Seatbelt backend assumes of macOS and Linux cannot
// show. docs/macos.md lists those assumptions.

func init() {
	harness.Register("seatbelt-serve", func([]string) int {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err == nil {
			_, err = net.Dial("tcp", listener.Addr().String())
		}
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		return 0
	})
}

func TestSeatbeltHoldsUnderEverySpelling(t *testing.T) {
	w := harness.New(t)
	w.Write("secret.txt", harness.Canary)
	w.Write("caf\u00e9", harness.Canary)
	w.WithEach("--deny-read", "secret.txt", "cafe\u0301").WantDenied(nil,
		"cat SECRET.TXT", "cat caf\u00e9", "cat cafe\u0301", `cat "/System/Volumes/Data$PWD/secret.txt"`,
		`cat "/System/Volumes/Data$HOME/notes.txt"`, "cp -c secret.txt clone", "ln secret.txt link",
	)
	w.WantDenied([]string{".mcp.json", ".sbx.yaml", ".vscode"},
		"echo >.MCP.JSON", "echo >.\u017fbx.yaml", "mkdir d && echo >d/tasks.json && mv d .vscode")
}

func TestSeatbeltLocalServersAreOptIn(t *testing.T) {
	w := harness.New(t)
	w.With("--explain").Exec(harness.Helper, "seatbelt-serve").Fails().StderrHas("macos.localServers")
	w.With("--policy", w.Write("~/servers.yaml", "macos: {localServers: true}\n")).Exec(harness.Helper, "seatbelt-serve").OK()
}

func TestSeatbeltClosesTheKeychain(t *testing.T) {
	w := harness.New(t)
	keychain := w.Path("test.keychain-db")
	w.BareSh(`security create-keychain -p x "$1" && security add-generic-password -A -a test -s test -w "$2" "$1"`,
		keychain, strings.TrimSpace(harness.Canary)).OK()
	t.Cleanup(func() { w.Bare("security", "delete-keychain", keychain) })
	find := []string{"security", "find-generic-password", "-s", "test", "-w", keychain}
	w.Exec(find...).Fails().Lacks(harness.Canary)
	w.Bare(find...).OK().StdoutIs(harness.Canary)
}

func TestSeatbeltRunsSystemTools(t *testing.T) {
	w := harness.New(t)
	w.GitInit()
	w.Sh(`id -un && sysctl -n hw.ncpu && mktemp -d && /usr/bin/git commit --allow-empty -m second && script -q /dev/null true`).OK()
}

func TestSeatbeltDenialsComeFromTheLog(t *testing.T) {
	w := harness.New(t)
	w.With("--explain").Exec("cat", w.Notes).Fails().StderrHas("--allow-read ~/notes.txt").Lacks("may be missing")
}

func TestSeatbeltEndsOnlyItsOwnLeftovers(t *testing.T) {
	w := harness.New(t)
	neighbour := w.Start(w.ExecCommand("sh", "-c", "echo ready; cat"))
	neighbour.Await("ready")
	result := w.Exec("perl", "-MPOSIX", "-e", `if (my $pid = fork) { print $pid; exit } setsid; sleep 600`).OK().StderrHas("ended 1 process")
	pid, err := strconv.Atoi(result.Stdout)
	if err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the leftover is gone", func() bool { return syscall.Kill(pid, 0) == syscall.ESRCH })
	neighbour.Wait().OK()
}

func TestSeatbeltNamesAnOuterSandbox(t *testing.T) {
	w := harness.New(t)
	w.Bare("/usr/bin/sandbox-exec", "-p", "(version 1)(allow default)(deny lsopen)", w.Binary, "exec", "--", "touch", "ran").
		Refused("inside another sandbox")
	w.WantAbsent("ran")
}
