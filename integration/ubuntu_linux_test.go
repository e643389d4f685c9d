package integration

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// withRecordingSudo has a sudo that runs nothing, and appends its arguments and input to ~/sudo.log.
func withRecordingSudo(w *harness.World) *harness.World {
	w.Write("~/sudo.log", "")
	w.WriteProgram("~/fake/sudo", "#!/bin/sh\n{ echo \"$*\"; cat; } >> ~/sudo.log\nexit ${SUDO_STATUS:-0}\n")
	return w.WithEnv("PATH=" + w.Path("~/fake") + ":" + w.Getenv("PATH"))
}

func TestDoctorGivesTheStepsForAnAppArmorProfile(t *testing.T) {
	w := withRecordingSudo(harness.New(t, harness.On(harness.Ubuntu)))
	_, steps, _ := strings.Cut(w.Sbx("doctor").OK().Lacks("apparmor_restrict").Stdout, "an AppArmor profile: ")
	steps, _, _ = strings.Cut(steps, " && /usr/local/bin/sbx doctor")
	w.BareSh(steps).OK()
	w.WantFile("~/sudo.log", "install "+w.Binary+" /usr/local/bin/sbx\ntee /etc/apparmor.d/sbx-local\n"+
		"abi <abi/4.0>, profile sbx-local /usr/local/bin/sbx flags=(unconfined) { userns, }\napparmor_parser --replace /etc/apparmor.d/sbx-local\n")
}

func TestTheActionLoadsAnAppArmorProfileWhereItCan(t *testing.T) {
	source, err := os.ReadFile("../.github/actions/setup/apparmor.sh")
	if err != nil {
		t.Fatal(err)
	}
	w := withRecordingSudo(harness.New(t))
	w.WriteProgram("~/fake/sysctl", "#!/bin/sh\necho $RESTRICTED\n")
	script, binary := w.Write("apparmor.sh", string(source)), w.Write("bin/sbx", "")

	w.WithEnv("RESTRICTED=0").Bare("bash", script, binary).OK().StdoutIs("")
	w = w.WithEnv("RESTRICTED=1")
	w.Bare("bash", script, w.Write("b*n/sbx", "")).OK().StdoutHas("::notice")
	w.WantFile("~/sudo.log", "")
	w.Bare("bash", script, binary).OK().StdoutHas("loaded")
	w.WantFile("~/sudo.log", "-n apparmor_parser --replace\nabi <abi/4.0>, profile sbx-action "+binary+" flags=(unconfined) { userns, }\n")
	w.WithEnv("SUDO_STATUS=1").Bare("bash", script, binary).OK().StdoutHas("::notice", "without namespaces")
}

func TestASnapIsExplained(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Symlink(w.WriteProgram(w.Outside+"/usr/bin/snap", "#!/bin/sh\nexit 1\n"), w.Outside+"/snap/bin/node.tool")
		w.Symlink("node.tool", w.Outside+"/snap/bin/tool")
		w.WriteProgram(w.Outside+"/snap/node/current/bin/tool", "#!/bin/sh\necho ran\n")
		w = w.WithEnv("PATH="+w.Outside+"/snap/bin:"+w.Getenv("PATH")).With("--allow-read", w.Outside)
		_, flag, _ := strings.Cut(w.Exec("tool").Fails().StderrHas("tool is a snap").Stderr, "directly, with ")
		flag, _, _ = strings.Cut(flag, "\n")
		w.Run(w.Command("sh", "-c", `sbx exec --allow-read "$0" `+flag+" -- tool", w.Outside)).OK().StdoutIs("ran\n")
	})
}

// The test's user has no line in /etc/passwd, like one who comes from a directory service.
func TestSSSDsSocketIsNamedForAUserWhoNeedsIt(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		runtime.LockOSThread() // never unlocked, so the thread and its mounts end with the test
		if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
			harness.Skip(t, "private mounts need root: %v", err)
		}
		w.Mkdir(w.Outside + "/sss/pipes")
		if unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") != nil || unix.Mount(w.Outside, "/var/lib", "", unix.MS_BIND, "") != nil {
			t.Fatal("cannot replace /var/lib")
		}
		const socket = "/var/lib/sss/pipes/nss"
		netServer(t, "unix", socket)
		w.Own(socket)
		result := w.Exec(harness.Helper, "net-ask", "unix", socket, "who").Fails()
		if w.Identity == harness.Root {
			result.Lacks("--allow-socket")
			return
		}
		result.StderrHas("--allow-socket " + socket)
		w.With("--allow-socket", socket).Exec(harness.Helper, "net-ask", "unix", socket, "who").OK()
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker))
}
