package profile

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/profile/access"
)

func TestDefaults(t *testing.T) {
	f := newFixture(t)
	f.touch("~/notes.txt")
	f.wantAccess("rw", ".", "new/file", ".vscode/extensions.json", ".claude/notes.md", "node_modules/x/.vscode/tasks.json", "/dev/null", "/dev/stdout")
	f.wantAccess("r", "/usr/bin", FileName, ".vscode/tasks.json", ".mcp.json", ".claude/settings.json", ".github/hooks/x.json")
	f.wantAccess("", "~", "~/notes.txt", "~/.ssh/id", "/dev/kmsg", "../..")
	if verdict := f.load().DecidePath(access.Read, "~/.aws/credentials"); !verdict.Rule.Credential {
		t.Errorf("an absent credential is denied by %s, for which sbx might suggest a grant", verdict.Rule)
	}
}

func TestGuardsYieldOnlyToGrantsThatNameThem(t *testing.T) {
	f := newFixture(t)
	f.touch("~/.ssh/id", "~/.ssh/known_hosts", "~/.npmrc", ".vscode/tasks.json", "~/xdg/gh/hosts.yml")
	f.Environ = append(f.Environ, "XDG_CONFIG_HOME="+f.path("~/xdg"))
	f.Flags.AllowWrite = []string{"~", ".vscode"}
	f.wantAccess("rw", "~/notes.txt")
	f.wantAccess("r", "~/.bashrc", "~/.local/bin/x", "~/xdg/sbx/policy.yaml", "~/.cache/sbx/x", ".vscode/tasks.json")
	f.wantAccess("", "~/.ssh/id", "~/.npmrc", "~/.aws/credentials", "~/xdg/gh/hosts.yml", "~/.local/state/sbx/trust")

	f.Flags.AllowRead = []string{"~/.ssh/known_hosts", "~/.npmrc"}
	f.Flags.AllowWrite = []string{".vscode/tasks.json", ".mcp.json"}
	f.wantAccess("rw", ".vscode/tasks.json", ".mcp.json")
	f.wantAccess("r", "~/.ssh/known_hosts", "~/.npmrc", ".vscode/settings.json")
	f.wantAccess("", "~/.ssh/id")
	if missing := f.load().Missing; len(missing) > 0 {
		t.Errorf("a grant that took effect is listed as skipped: %v", missing)
	}
}

func TestGuardFollowsItsLink(t *testing.T) {
	f := newFixture(t)
	f.touch("dotfiles/ssh/id", "dotfiles/policy.yaml")
	f.link("~/.ssh", "app/dotfiles/ssh")
	f.link(userPolicy, f.path("dotfiles/policy.yaml"))
	f.wantAccess("", "dotfiles/ssh/id")
	f.wantAccess("r", "dotfiles/policy.yaml")
}

func TestProtectExisting(t *testing.T) {
	f := newFixture(t)
	f.touch(".mcp.json", ".git/config")
	f.Builtin = func(p *Profile) ([]access.Rule, error) {
		return builtin(access.DenyWrite, "caller", p.Workspace, []string{".git/config", ".git/hooks"}), nil
	}
	f.wantAccess("r", ".git/hooks", ".vscode/tasks.json")
	f.trusted("filesystem: {protect: existing, denyWrite: absent}")
	f.wantAccess("rw", ".git/hooks", ".vscode/tasks.json")
	f.wantAccess("r", ".mcp.json", ".git/config", FileName, "absent")
}

func TestPathsAreLiteral(t *testing.T) {
	f := newFixture(t)
	const odd = `a*[1] "世界" $x\`
	f.touch(odd, "ab", "~/x", "~/y", "~/z", "file")
	f.Flags.DenyRead = []string{odd, "file/", "absent/", "[slug]"}
	f.Flags.AllowRead = []string{"$HOME/x", "${HOME}/y", "../z"}
	f.wantAccess("", odd, "file", "absent", "absent/x", "[slug]")
	f.wantAccess("r", "~/x", "~/y", "~/z")
	f.wantAccess("rw", "ab", "s", "absent2")
	for path, want := range map[string]string{
		"*.pem": "glob", "**/.env": "glob", "$XDG_DATA_HOME/x": "expanded", "~root/x": "expanded", `infra\prod`: "backslash", "x ": "white space",
		"./a, ./b": "list", "-./a": "list", "“./a”": "quote",
	} {
		f.Flags.DenyRead = []string{path}
		f.refused("--deny-read", want)
	}
}

func TestDenyFindsEitherSpellingOfAnAccent(t *testing.T) {
	f := newFixture(t)
	f.touch("cle\u0301", "caf\u00e9")
	f.Flags.DenyRead = []string{"cl\u00e9", "cafe\u0301"}
	f.wantAccess("", "cle\u0301", "caf\u00e9")
}

func TestRelativeDenyAlsoCountsFromWhereItWasWritten(t *testing.T) {
	f := newFixture(t)
	f.touch("sub/.env", "key", "sub/key")
	f.write("sub/"+FileName, "filesystem: {denyRead: ./.env}")
	f.Dir, f.Flags.DenyRead = f.path("sub"), []string{"key"}
	f.wantAccess("", "sub/.env", "key", "sub/key")
	f.wantAccess("r", "sub/"+FileName)
}

func TestMissingGrants(t *testing.T) {
	f := newFixture(t)
	f.Flags.AllowWrite = []string{"~/out/deep/", "~/absent", "~/denied/x/"}
	f.Flags.DenyWrite = []string{"~/denied"}
	exists := func(path string) bool { _, err := os.Stat(f.path(path)); return err == nil }
	f.wantAccess("rw", "~/out/deep/x")
	if exists("~/out") {
		t.Error("inspecting the policy made a directory")
	}
	f.Create = true
	f.wantAccess("rw", "~/out/deep/x")
	f.wantAccess("", "~/absent", "~/out")
	if p := f.load(); !exists("~/out/deep") || exists("~/absent") || exists("~/denied") || len(p.Missing) != 1 || p.Missing[0].Path != f.path("~/absent") {
		t.Errorf("missing: %v", p.Missing)
	}
}

func TestDenyCoversEverySpelling(t *testing.T) {
	f := newFixture(t)
	f.touch("real/target")
	f.link("dir", "real")
	f.link("real/name", "target")
	f.Flags.DenyRead = []string{"dir/name"}
	var got []string
	for _, rule := range f.load().Files.All() {
		if rule.Origin == "--deny-read" {
			got = append(got, strings.TrimPrefix(rule.Path, f.app+"/"))
		}
	}
	if want := []string{"dir/name", "real/name", "real/target"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGrantsAreResolved(t *testing.T) {
	f := newFixture(t)
	f.touch("~/store/v1/x", "~/store/beside")
	f.link("~/current", "store/v1")
	f.Flags.AllowRead = []string{"~/current", "~/current/../beside"}
	f.wantAccess("r", "~/store/v1/x", "~/current/x", "~/store/beside")
	if links := f.load().Links; !slices.Contains(links, Link{f.path("~/current"), "store/v1"}) {
		t.Errorf("links: %v", links)
	}
}

func TestPlantedLinkCannotWiden(t *testing.T) {
	for _, c := range []struct{ link, target, grant string }{
		{"build", "../data", "build"},
		{"build", "/", "build"},
		{"build", "..", "build/data"},
		{"build", "../absent", "build/"},
		{"build", "src/../..", "build"},
		{"~/out/sub", "../data", "~/out/sub"},
		{"~/out/sub", "../app", "~/out/sub"},
	} {
		f := newFixture(t)
		f.touch("~/data/x", "~/out/x", "src/x")
		f.link(c.link, c.target)
		f.Create = true
		f.Flags = Flags{AllowWrite: []string{"~/out", c.grant}}
		f.refused("planted", f.path(c.link))
		f.Flags = Flags{AllowWrite: []string{"~/out"}, AllowRead: []string{c.grant}, Use: []string{"read-only"}}
		f.refused("planted")
		if _, err := os.Stat(f.path("~/absent")); err == nil {
			t.Error("a directory was made through the link")
		}
	}
}

func TestPlantedLinkCannotLiftAGuard(t *testing.T) {
	f := newFixture(t)
	f.touch(".claude/hooks/x", "~/data/x")
	f.link("build", ".claude/hooks")
	f.link("absent", ".mcp.json")
	f.link("bin", "../data")
	f.Flags.AllowWrite = []string{"build", "absent"}
	f.Builtin = func(*Profile) ([]access.Rule, error) {
		return builtin(access.AllowRead, "PATH", f.app, []string{"bin"}), nil
	}
	f.wantAccess("r", ".claude/hooks/x", ".mcp.json")
	f.wantAccess("", "~/data/x")
}

func TestLinkLoops(t *testing.T) {
	f := newFixture(t)
	f.link(".mcp.json", ".mcp.json")
	if p := f.load(); p.Files.Decide(access.Write, f.path(".mcp.json")).Allowed {
		t.Error("a loop lifts a guard")
	}
	f.Flags.DenyRead = []string{".mcp.json"}
	f.refused("cannot resolve")
}

func TestClosedDirectoryCannotHideWhatNeedsProtecting(t *testing.T) {
	f := newFixture(t)
	f.touch(".vscode/tasks.json")
	f.trusted("filesystem: {protect: existing}")
	f.must(os.Chmod(f.path(".vscode"), 0))
	defer func() { f.must(os.Chmod(f.path(".vscode"), 0o755)) }()
	if _, err := os.Stat(f.path(".vscode/tasks.json")); err == nil { // root sees through modes
		f.wantAccess("r", ".vscode/tasks.json")
	} else {
		f.refused(".vscode", "permission")
	}
}

func TestPresets(t *testing.T) {
	f := newFixture(t)
	f.touch(".env", ".env.local", "prod.env", ".env.example", "sub/.env", ".env.venv/bin/python", "build/x", "~/.cache/ms-playwright/chrome")
	f.Flags.Use = []string{"strict"}
	f.wantAccess("", ".env", ".env.local", "prod.env", "~/.cache/ms-playwright/chrome")
	f.wantAccess("rw", ".env.example", "sub/.env", ".env.venv/bin/python")

	f.Flags = Flags{Use: []string{"read-only", "browser", "gpu"}, AllowWrite: []string{"~", "build"}}
	f.wantAccess("r", ".", "main.go")
	f.wantAccess("rw", "build/x")
	f.Flags.AllowWrite = nil
	f.wantAccess("r", "~/.cache/ms-playwright/chrome")
}

func TestWorkspaceDiscovery(t *testing.T) {
	f := newFixture(t)
	f.touch("sub/.git", "sub/deep/"+FileName, "~/.git/x", "../../.git/x", "~/plain/sub/x", "~/marked/"+FileName, "~/marked/sub/x", "~/.ssh/x")
	f.link("~/shortcut", "app/sub")
	f.link("escape", "../plain")
	for dir, want := range map[string]string{"sub/deep": ".", "~/shortcut": ".", "~/plain/sub": "~/plain/sub", "~/marked/sub": "~/marked"} {
		if f.Dir = f.path(dir); f.load().Workspace != f.path(want) {
			t.Errorf("from %s the workspace is %s, want %s", dir, f.load().Workspace, want)
		}
	}
	for _, dir := range []string{"~", "/", "../..", "~/.ssh", "escape"} {
		f.Dir, f.Flags.Workspace = f.path(dir), ""
		if _, err := Load(f.Options); !errors.Is(err, ErrNoWorkspace) {
			t.Errorf("from %s: %v", dir, err)
		}
		f.Flags.Workspace = "."
		f.load()
	}
	f.Flags.Workspace = "absent"
	f.refused("--workspace", "not a directory")
}

func TestAnotherUsersMarkerDoesNotCount(t *testing.T) {
	f := newFixture(t)
	s, err := locate(f.Options)
	f.must(err)
	s.self++
	if project, found := s.outermostProject(f.app + "/sub"); found {
		t.Errorf("the project is %s", project)
	}
}

func TestLetterCaseFollowsTheVolume(t *testing.T) {
	f := newFixture(t)
	_, err := os.Stat(f.path(".GIT"))
	s, _ := locate(f.Options)
	if want := err == nil; s.foldsCase() != want {
		t.Errorf("foldsCase is not %t", want)
	}
	if err != nil {
		f.link(".GIT", ".git")
		if s.foldsCase() {
			t.Error("a planted link makes the volume count as case-insensitive")
		}
	}
}

// Unicode also pairs k with the Kelvin sign and s with the long s, which a
// volume that ignores case need not do.
func TestLetterCaseIsTriedWithOrdinaryLetters(t *testing.T) {
	for name, want := range map[string]string{"tasks": "TASKS", "Kiosk": "KIOSK", "SDK": "sdk", "2024": "2024"} {
		if got := inOtherCase(name); got != want {
			t.Errorf("%s is tried as %+q", name, got)
		}
	}
}

func TestMacOSTables(t *testing.T) {
	f := newFixture(t)
	f.GOOS, f.Flags.DenyRead = "darwin", []string{"secret", "/System/Volumes/Data/opt/x"}
	f.wantAccess("", "SECRET", "/Users/other", "/Volumes/disk", "/Library/Keychains/x", "/opt/x", "/System/Volumes/Data/Users/other")
	f.wantAccess("r", "/System/Volumes/Data/opt/y")
}

func TestWindowsDrivesMountedElsewhere(t *testing.T) {
	const mounts = `/dev/sdc / ext4 rw 0 0
C:\134 /win/my\040c 9p rw,aname=drvfs;path=C:\;uid=1000 0 0
drivers /usr/lib/wsl/drivers 9p ro,aname=drivers 0 0
drvfsaD /d virtiofs rw 0 0
`
	if got := drvfsMounts(mounts); !slices.Equal(got, []string{"/win/my c", "/d"}) {
		t.Errorf("got %q", got)
	}
}

// largePolicy writes a policy with that many paths, and ten times as many domains.
func (f *fixture) largePolicy(paths int) {
	var policy strings.Builder
	policy.WriteString("filesystem:\n  denyRead:\n")
	for i := range paths {
		fmt.Fprintf(&policy, "    - ./services/group-%d/config/secret-%d.json\n", i%50, i)
	}
	policy.WriteString("network:\n  allowedDomains:\n")
	for i := range 10 * paths {
		fmt.Fprintf(&policy, "    - service-%d.region.packages.example.com\n", i)
	}
	f.trusted(policy.String())
}

func TestLargePolicyLoads(t *testing.T) {
	f := newFixture(t)
	f.largePolicy(5000)
	p := f.load()
	if !connect(t, p, "service-49999.region.packages.example.com:443").Allowed || p.DecidePath(access.Read, "services/group-49/config/secret-4999.json").Allowed {
		t.Error("the last rules are not in force")
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, paths := range []int{0, 1, 500, 5000} {
		b.Run(fmt.Sprintf("paths=%d,domains=%d", paths, 10*paths), func(b *testing.B) {
			f := newFixture(b)
			if paths > 0 {
				f.largePolicy(paths)
			}
			b.ReportAllocs()
			for b.Loop() {
				if _, err := Load(f.Options); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
