package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// withLibc starts a Python program whose call() prints what a C function gives, leaving out numbers that the kernel chooses.
const withLibc = `import ctypes, errno, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
libc.shmat.restype = ctypes.c_long
CREAT, EXCL, NOWAIT, buffer = 0o1600, 0o2000, 0o4000, ctypes.create_string_buffer(8192)
def call(name, *args):
    result = getattr(libc, name)(*args)
    print(name, errno.errorcode[ctypes.get_errno()] if result == -1 else "ok")
    return result
`

const ownIPC = withLibc + `
key, name = int(sys.argv[1]), b"/own-" + sys.argv[1].encode()
for get, size in ("shmget", [4096]), ("semget", [2]), ("msgget", []):
    call(get, key, *size, 0)
    id = call(get, key, *size, CREAT | EXCL)
    call(get, key, *size, CREAT | EXCL)
    print(call(get, key, *size, CREAT) == id)
    if size:
        call(get, key, 2 * size[0], 0)
memory, semaphores, messages = libc.shmget(key, 0, 0), libc.semget(key, 0, 0), libc.msgget(key, 0)
sys.stdout.flush()
if os.fork() == 0:
    ctypes.memmove(libc.shmat(libc.shmget(key, 0, 0), None, 0), b"shared", 6)
    libc.msgsnd(messages, struct.pack("l5s", 1, b"hello"), 5, 0)
    libc.semop(semaphores, struct.pack("Hhh", 1, 1, 0), 1)
    os._exit(0)
call("semop", semaphores, struct.pack("Hhh", 1, -1, 0), 1)
call("msgrcv", messages, buffer, 99, 0, 0)
print(buffer[8:13], ctypes.string_at(call("shmat", memory, None, 0)))
call("shmctl", memory, 0, None), call("semctl", semaphores, 0, 0), call("msgctl", messages, 0, None)
call("shmat", memory, None, 0)  # removed, but still attached
call("shmget", key, 0, 0), call("semop", semaphores, struct.pack("Hhh", 1, 1, 0), 1)

call("mq_open", name, os.O_RDONLY)
writer = call("mq_open", name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600, struct.pack("8l", 0, 2, 16, 0, 0, 0, 0, 0))
call("mq_open", name, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600, None)
call("mq_open", b"/a/b", os.O_CREAT, 0o600, None)
reader = call("mq_open", name, os.O_RDONLY | os.O_NONBLOCK)
call("mq_receive", reader, buffer, 16, None), call("mq_send", reader, b"x", 1, 0), call("mq_send", writer, b"x" * 17, 17, 0)
call("mq_unlink", name), call("mq_unlink", name)
call("mq_send", writer, b"queued", 6, 0), call("mq_receive", reader, buffer, 16, None)
print(buffer[:6], "done")
`

func randomKey() string { return strconv.Itoa(1 + rand.IntN(1<<30)) }

func TestOwnIPCObjectsWork(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) { likeBare(w, ownIPC, randomKey()) })
}

func TestHostIPCObjectsAreOutOfReach(t *testing.T) {
	const create = withLibc + `key = int(sys.argv[1])
libc.mq_open(b"/host-%d" % key, os.O_CREAT, 0o600, None)
print(libc.shmget(key, 1, CREAT), libc.semget(key, 1, CREAT), libc.msgget(key, CREAT))`
	const useAndRemove = withLibc + `key, memory, semaphores, messages = map(int, sys.argv[1:])
call("shmget", key, 0, 0), call("semget", key, 0, 0), call("msgget", key, 0), call("mq_open", b"/host-%d" % key, os.O_RDWR)
call("shmat", memory, None, 0), call("semop", semaphores, struct.pack("Hhh", 0, 1, 0), 1), call("msgsnd", messages, struct.pack("l", 1), 0, NOWAIT)
call("shmctl", memory % 32768, 13, buffer)  # SHM_STAT, by index
call("shmctl", memory, 0, None), call("semctl", semaphores, 0, 0), call("msgctl", messages, 0, None), call("mq_unlink", b"/host-%d" % key)`
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		key := randomKey()
		command := append([]string{"python3", "-c", useAndRemove, key}, strings.Fields(w.Bare("python3", "-c", create, key).OK().Stdout)...)
		if inside := w.Exec(command...); inside.Code != 0 || strings.Contains(inside.Stdout, " ok") {
			t.Errorf("want every call to fail\n%s", inside)
		}
		w.Bare(command...).OK().Lacks(" E")
	})
}

const makeIPCObjects = withLibc + `print(libc.shmget(7, 1, CREAT), libc.semget(0, 1, CREAT), libc.msgget(7, CREAT), "made", flush=True)
`

// onHost says for each of the objects that makeIPCObjects printed whether it exists.
func onHost(ids []string) string {
	has := func(table, id string) bool {
		content, _ := os.ReadFile("/proc/sysvipc/" + table)
		for line := range strings.Lines(string(content)) {
			if strings.Fields(line)[1] == id {
				return true
			}
		}
		return false
	}
	return fmt.Sprint(has("shm", ids[0]), has("sem", ids[1]), has("msg", ids[2]))
}

func TestIPCObjectsEndWithTheRun(t *testing.T) {
	const program = makeIPCObjects + `sys.stdin.read()`
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		for _, killed := range []bool{false, true} {
			p := w.Start(w.ExecCommand("python3", "-c", program))
			p.Await("made")
			ids := strings.Fields(p.Output())
			left := func() string { return onHost(ids) }
			if left() != "true true true" {
				t.Fatalf("the objects %v are not on the host: %s", ids, left())
			}
			w.Exec("python3", "-c", withLibc+`call("shmget", 7, 0, 0); call("shmat", int(sys.argv[1]), None, 0)`, ids[0]).OK().StdoutIs("shmget ENOENT\nshmat EINVAL\n")
			if killed {
				_ = p.Kill()
			} else {
				p.Wait().OK()
			}
			harness.Eventually(t, "the objects are gone", func() bool { return left() == "false false false" })
		}
	}, harness.On(harness.Ubuntu, harness.Docker))
}

func TestIPCObjectsEndWithTheSession(t *testing.T) {
	kill := func(depth int) func(agentSession) {
		return func(s agentSession) { ownProcesses(listSessions(s.t, s.World)[0].Holder)[depth].Kill() }
	}
	for name, end := range map[string]func(agentSession){
		"ended":     func(s agentSession) { s.Sbx("sessions", "end").OK() },
		"tightened": func(s agentSession) { newSession(s.t, s.World, s.id, "--deny-write", "made").call("true").OK() },
		"holder":    kill(0), "keeper": kill(1), "helper": kill(2),
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachHost(t, func(t *testing.T, w *harness.World) {
				w.Need("python3")
				w.Write("make.py", makeIPCObjects+"libc.pause()")
				s := newSession(t, w, "one")
				s.call("python3 make.py >ids & until grep -qs made ids; do sleep 0.01; done").OK()
				ids := strings.Fields(w.Read("ids"))
				if left := onHost(ids); left != "true true true" {
					t.Fatalf("the objects %v are not on the host: %s", ids, left)
				}
				running := s.start("echo ready; sleep 600")
				running.Await("ready")
				end(s)
				running.Wait().Exits(125)
				harness.Eventually(t, "the objects are gone", func() bool { return onHost(ids) == "false false false" })
			}, harness.On(harness.Ubuntu, harness.Docker))
		})
	}
}

func TestFakerootWorks(t *testing.T) {
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		w.Need("fakeroot")
		w.Exec("fakeroot", "sh", "-ec", "touch f; chown 12:34 f; mknod d c 1 3; stat -c '%u:%g %F' f d").OK().
			StdoutIs("12:34 regular empty file\n0:0 character special file\n").Quiet()
	})
}

// nameUser starts a shell line in which the user has a name, as some programs demand.
func nameUser(t *testing.T, w *harness.World) string {
	shims, _ := filepath.Glob("/usr/lib/*/libnss_wrapper.so")
	if len(shims) == 0 {
		harness.Skip(t, "nss_wrapper is not installed")
	}
	id := w.Identity.UID()
	return fmt.Sprintf("export LD_PRELOAD=%s NSS_WRAPPER_PASSWD=%s NSS_WRAPPER_GROUP=%s; ", shims[0],
		w.Write("users", fmt.Sprintf("dev:x:%d:%[1]d::%s:/bin/sh\n", id, w.Home)), w.Write("groups", fmt.Sprintf("dev:x:%d:\n", id)))
}

// PostgreSQL refuses to run as root.
func TestPostgreSQLWorks(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
		if len(bins) == 0 {
			harness.Skip(t, "PostgreSQL is not installed")
		}
		w = w.WithEnv("PATH="+bins[0]+":"+w.Getenv("PATH"), "PGDATA="+w.Path("db"))
		w.Sh(nameUser(t, w) + `set -e
			initdb --no-sync --auth=trust >log
			pg_ctl start -l log -o "-k $TMPDIR -c listen_addresses= -c fsync=off" >/dev/null
			psql -h "$TMPDIR" -d postgres -Atc 'select 6 * 7'
			pg_ctl stop -m immediate >/dev/null`).OK().StdoutIs("42\n")
	}, harness.As(harness.User))
}
