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
	w.Sh(`id -un && sysctl -n hw.ncpu && /usr/bin/git commit --allow-empty -m second`).OK()
	w.Sh(`/usr/bin/git status --short && /usr/bin/make --version`).OK().Quiet()
	w.Sh(`for made in "$(mktemp -d)" "$(mktemp -t x)"; do case $made in "$TMPDIR"/*) ;; *) exit 1 ;; esac; done`).OK().Quiet()
	w.Exec("script", "-q", "/dev/null", "tty").OK().StdoutHas("/dev/ttys")
}

func TestSeatbeltRunsHereDocuments(t *testing.T) {
	w := harness.New(t)
	for _, inside := range []*harness.World{w, w.With("--use", "read-only")} {
		inside.Exec("/bin/bash", "-c", "cat <<EOF\ntext\nEOF").OK().StdoutIs("text\n").Quiet()
		inside.Sh("echo x >/tmp/sbx-test-$$ && rm /tmp/sbx-test-$$").Fails()
	}
}

func TestSeatbeltDescriptorsTakeOnlyData(t *testing.T) {
	w := harness.New(t)
	w.Sh("echo x >/dev/fd/1; echo y >/dev/stdout").OK().StdoutIs("x\ny\n")
	w.With("--allow-read", w.Notes).WantDenied([]string{w.Notes}, "chmod 777 /dev/fd/3 3<~/notes.txt")
}

func TestSeatbeltParentsAndSystemVAreOptIn(t *testing.T) {
	w := harness.New(t)
	for key, line := range map[string]string{
		"listParents": "ls ~ | grep notes.txt",
		"systemVIPC":  `perl -e 'defined($id = semget(0, 1, 0600)) or die $!; semctl($id, 0, 0, 0)'`, // made private, then removed
	} {
		w.Sh(line).Fails()
		open := w.With("--policy", w.Write("~/open.yaml", "macos: {"+key+": true}\n"))
		open.Sh(line).OK()
		open.Exec("cat", w.Notes).Fails().Lacks(harness.Canary)
	}
}

func TestSeatbeltProxyIsOnBothLoopbackAddresses(t *testing.T) {
	w := harness.New(t)
	w.Sh(`curl -sS -x "$grpc_proxy" http://denied.example.com/; true`).OK().StderrHas("denied connect denied.example.com")
}

func TestSeatbeltSessionKeepsItsTempAndBackground(t *testing.T) {
	w := harness.New(t)
	call := w.With("--agent", "claude", "--session", "one")
	call.Sh(`echo kept >"$TMPDIR/note"; { until test -e go; do sleep 0.1; done; touch went; exec sleep 600; } >/dev/null 2>&1 &`).OK()
	call.Sh(`cat "$TMPDIR/note"; touch go`).OK().StdoutIs("kept\n")
	harness.Eventually(t, "the background process goes on", func() bool { return w.Exists("went") })
	w.Sbx("sessions").OK().StdoutHas("claude")
	w.Sbx("sessions", "end", "--all").OK()
}

func TestSeatbeltDoctorNamesWhatIsMissing(t *testing.T) {
	w := harness.New(t)
	w.Sbx("doctor").OK().StdoutHas("sbx can run commands here", "unwatched-subdirectories", "read-only-git-config", "masks-deny", "proxy-only", "session-signals")
	w.Write(".env", "TOKEN="+harness.Canary)
	w.With("--mask-name", ".env").WantDenied(nil, "cat .env")
	w.With("--no-namespaces").Exec("true").Refused("for Linux")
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
