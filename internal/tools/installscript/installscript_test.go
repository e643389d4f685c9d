package installscript

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/grants/toolchain"
)

// The test binary stands in for sbx.
func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == Subcommand {
		status, err := Run(os.Args[2:], func(line string) { fmt.Fprintln(os.Stderr, "sbx:", line) })
		if err != nil {
			panic(err)
		}
		os.Exit(status)
	}
	os.Exit(m.Run())
}

// run runs a script where .git/hooks does not exist, so that writing a hook fails.
func run(t *testing.T, args ...string) (stdout, stderr string, status int) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	if args[0] == Subcommand {
		args = append([]string{self}, args...)
	}
	var out, errOut strings.Builder
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", toolchain.BinaryVariable+"="+self, toolchain.HooksVariable+"=.git/hooks")
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = t.TempDir(), strings.NewReader("input\n"), &out, &errOut
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return out.String(), errOut.String(), cmd.ProcessState.ExitCode()
}

func TestScriptsGoOnPastHooks(t *testing.T) {
	for _, script := range []string{
		"touch .git/hooks/x && echo on",
		"set -e; for h in a b; do A=1 touch .git/hooks/$h; done; echo on",
		"echo x >.git/hooks/x && chmod +x .git/hooks/x && echo on",
		"h=.git/hooks/x; >\"$h\" echo x && echo on",
		"cat >.git/hooks/x <<END && echo on\nhook\nEND\n",
		"if true; then (echo x | tee .git/hooks/x >/dev/null); fi && echo on",
		"sh -c 'touch .git/hooks/x && echo on'",
	} {
		if stdout, stderr, status := run(t, Subcommand, "sh", "-c", script); stdout != "on\n" || status != 0 || !strings.Contains(stderr, notice) {
			t.Errorf("%s: status %d, %q, %q", script, status, stdout, stderr)
		}
	}
}

func TestOtherScriptsBehaveAsTheyDo(t *testing.T) {
	for _, script := range []string{
		"", "# nothing", "exit 3", "absent-program", "(", "cat", "env false && echo no",
		"touch .git/hooks/x || echo handled", "if touch .git/hooks/x; then echo no; fi", "! touch .git/hooks/x",
		"touch src/hooks/x", "f=absent/x; echo >$f", "f=x; env false >$f", "set -e; f=absent/x; echo >$f; echo no",
		`awk 'BEGIN { system("touch .git/hooks/x; ls absent"); exit 4 }'`,
		"cd / && X='a b' printenv X && pwd", "f() { echo $1; }; f x", "c=cd; $c / && pwd", `\cd / && pwd`,
		"echo 'f() { echo $1; }' >lib; . ./lib && f x", "eval 'f() { echo $1; }'; f x",
		"mkdir -p a/.git/hooks; env false >a/.git/hooks/x && echo no",
		"printf 'echo plain' >s; chmod +x s; ./s", "env sh -c 'kill $$'", "env echo \"é $0\" `env echo x` 2>&1",
		"env sh -c '(cat fifo; echo late >&2; echo alive >back) &' </dev/null; echo x >fifo; cat back",
	} {
		script = "mkfifo fifo back\n" + script
		wantOut, _, wantStatus := run(t, "sh", "-c", script)
		if stdout, stderr, status := run(t, Subcommand, "sh", "-c", script); stdout != wantOut || status != wantStatus || strings.Contains(stderr, notice) {
			t.Errorf("%s: status %d, %q, %q; want %d, %q", script, status, stdout, stderr, wantStatus, wantOut)
		}
	}
}

func TestOnlyALastWordAboutHooksExcuses(t *testing.T) {
	for output, want := range map[string]bool{
		"Error: EROFS: read-only file system, open '.git/hooks/x'\n    at f (a.js:1)\n}\n\nNode.js v20.0.0\n": true,
		"Traceback:\n  File x\nPermissionError: [Errno 13] Permission denied: '/app/.git/hooks/x'\r\n":        true,
		"chmod: changing permissions of 'hooks/x': Operation not permitted\nmake: *** [hooks] Error 1\n":      true,
		"cp: .git/hooks/x: Permission denied\nerror: the build failed\n":                                      false,
		"error: could not lock config file .git/config: Permission denied\n":                                  false,
		"src/hooks/x.ts: No such file or directory\n":                                                         false,
		"EACCES: permission denied, open 'node_modules/react-hooks/x'\n":                                      false,
		"cp: hooks.js: Permission denied\n":                                                                   false,
		".git/hooks/x: syntax error\n":                                                                        false,
		"":                                                                                                    false,
	} {
		if got := (hookDirs{".git/hooks", "hooks"}).refusedIn(output); got != want {
			t.Errorf("%q: %v", output, got)
		}
	}
}
