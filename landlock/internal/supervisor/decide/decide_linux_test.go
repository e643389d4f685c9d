package decide

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile/access"
)

const tasks = "/w/.vscode/tasks.json"

func policy(foldCase bool) *Policy {
	return New(&plan.Supervision{
		Rules: []access.Rule{
			{Path: "/", Effect: access.AllowRead, Class: access.Baseline},
			{Path: "/w", Effect: access.AllowWrite, Class: access.Named},
			{Path: "/w/.env", Effect: access.DenyRead, Class: access.Named},
			{Path: tasks, Effect: access.DenyWrite, Class: access.Builtin},
			{Path: "/dev/null", Effect: access.AllowWrite, Class: access.Named},
			{Path: "/dev/shm", Effect: access.AllowWrite, Class: access.Builtin},
		},
		FoldCase: foldCase, Private: []string{"/tmp"}, Shadowed: []string{"/tmp/host"},
		Trees: []string{"/w"}, Protected: []string{"/w/.env", tasks},
	})
}

func TestVerdictsOnFiles(t *testing.T) {
	for _, c := range []struct {
		file                  File
		read, write, metadata bool
	}{
		{File{Path: "/w/a"}, true, true, true},
		{File{Path: "/etc/passwd"}, true, false, false},
		{File{Path: tasks}, true, false, false},
		{File{Path: "/w/.env"}, false, false, false},
		{File{Path: "/w/.env (deleted)", Nameless: true}, false, false, false},
		{File{Path: "/w/a", Aliases: []string{tasks, "/w/.env"}}, false, false, false},
		{File{Path: "/w/.env", Inherited: Use{Read: true}}, true, false, false},
		{File{Path: "/var/log/out", Inherited: Use{Write: true}}, true, true, true},
		{File{Path: "/tmp/a"}, true, true, true},
		{File{Path: "/tmp/host/a"}, true, false, false},
		{File{Path: "pipe:[7]", Type: unix.S_IFIFO}, true, true, true},
		{File{Path: "/memfd:a (deleted)", Nameless: true}, true, true, true},
		{File{Path: "/memfd:a"}, true, false, false},
		{File{Path: "/dev/null", Type: unix.S_IFCHR}, true, true, false},
		{File{Path: "/dev/shm", Type: unix.S_IFDIR}, true, true, false},
		{File{Path: "/dev/shm/a"}, true, true, true},
	} {
		if c.file.Type == 0 {
			c.file.Type = unix.S_IFREG
		}
		p := policy(false)
		got := []bool{p.Content(access.Read, c.file).Allowed, p.Content(access.Write, c.file).Allowed, p.Metadata(c.file).Allowed}
		if want := []bool{c.read, c.write, c.metadata}; !slices.Equal(got, want) {
			t.Errorf("%+v: read, write and metadata are %v, want %v", c.file, got, want)
		}
	}
}

func TestWhatRenamingDoesToProtectedPaths(t *testing.T) {
	p := policy(true)
	only := func(there string) Exists { return func(path string) bool { return path == there } }
	for name, c := range map[string]struct{ got, want string }{
		"rename its directory":          {p.Exposes("/w/.VSCode", false, true, only(tasks)), tasks},
		"the same while it is absent":   {p.Exposes("/w/.vscode", false, true, only("")), ""},
		"remove its directory":          {p.Exposes("/w/.vscode", false, false, only(tasks)), ""},
		"remove a link on the way":      {p.Exposes("/w/.vscode", true, false, only("")), tasks},
		"rename another directory":      {p.Exposes("/w/.vs", false, true, only(tasks)), ""},
		"bring it along":                {p.Plants("/w/x", "/w/.vscode", false, only("/w/x/tasks.json")), tasks},
		"bring nothing along":           {p.Plants("/w/x", "/w/.vscode", false, only("")), ""},
		"move a link onto the way":      {p.Plants("/w/x", "/w/.vscode", true, only("")), tasks},
		"bring its name somewhere else": {p.Plants("/w/x", "/w/y", false, only("/w/x/tasks.json")), ""},
	} {
		if c.got != c.want {
			t.Errorf("%s: got %q, want %q", name, c.got, c.want)
		}
	}
}

func TestUseOf(t *testing.T) {
	for flags, want := range map[int]Use{
		unix.O_RDONLY: {Read: true}, unix.O_WRONLY: {Write: true}, unix.O_RDWR: {true, true},
		unix.O_ACCMODE: {true, true}, unix.O_RDONLY | unix.O_TRUNC: {true, true},
	} {
		if got := UseOf(flags); got != want {
			t.Errorf("%#o: got %+v", flags, got)
		}
	}
}
