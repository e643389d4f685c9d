package planner

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/filter"
	"github.com/sbx-run/sbx/landlock/internal/host"
	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// fakeDisk maps each path to its file type.
type fakeDisk map[string]uint32

func (d fakeDisk) Lstat(name string) (File, error) {
	if kind, ok := d[name]; ok {
		return File{Mode: kind | 0o755}, nil
	}
	if strings.Contains(name, "/sealed/") {
		return File{}, fs.ErrPermission
	}
	return File{}, fs.ErrNotExist
}

func (d fakeDisk) List(dir string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(d)) {
		if access.Parent(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	return names
}

const workspace = "/home/dev/work"

func newDisk() fakeDisk {
	d := fakeDisk{}
	for _, top := range []string{workspace, "/home/dev", "/opt", "/tmp"} {
		for _, file := range []string{"f", "a/f", "a/b/f", "c/f"} {
			d[top+"/"+file] = unix.S_IFREG
		}
	}
	d["/proc/version"], d["/dev/shm/f"], d["/dev/pts/0"] = unix.S_IFREG, unix.S_IFREG, unix.S_IFCHR
	for name := range maps.Clone(d) {
		for dir := access.Parent(name); dir != ""; dir = access.Parent(dir) {
			d[dir] = unix.S_IFDIR
		}
	}
	return d
}

var (
	errWithheld  = errors.New("withheld")
	both         = host.Features{UID: 1000, LandlockABI: 9, TakesSockets: true}
	noListener   = host.Features{UID: 1000, LandlockABI: 9, NoListener: errWithheld}
	noNamespaces = host.Features{UID: 1000, LandlockABI: 9, NoNamespaces: errWithheld}
)

func request(features host.Features, disk Disk, rules ...access.Rule) Request {
	rules = append(rules,
		access.Rule{Path: "/", Effect: access.AllowRead, Class: access.Baseline},
		access.Rule{Path: workspace, Effect: access.AllowWrite, Class: access.Named})
	for _, dir := range []string{"/home", "/tmp", "/dev"} {
		rules = append(rules, access.Rule{Path: dir, Effect: access.DenyRead, Class: access.Baseline})
	}
	p := &profile.Profile{Workspace: workspace, Files: access.NewRules(rules, false), ProtectAbsent: true}
	return Request{Profile: p, Host: features, Disk: disk, OwnTemp: "/tmp/sbx-own"}
}

func mustPlan(t *testing.T, r Request) *Result {
	t.Helper()
	result, err := Make(r)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func denyWrite(name string, class access.Class) access.Rule {
	return access.Rule{Path: workspace + name, Effect: access.DenyWrite, Class: class}
}

// granted is what Landlock gives the command at a path.
func granted(result *Result, name string) (rights plan.Rights) {
	for _, grant := range slices.Concat(result.Grants, result.Plan.HelperGrants) {
		if access.Within(name, grant.Path) {
			rights |= grant.Command
		}
	}
	return rights
}

// mountedLevel is what the mounts show of the host's file at a path.
func mountedLevel(t *testing.T, e plan.FileView, name string) level {
	t.Helper()
	var top plan.Mount
	for _, mount := range e.Mounts {
		if !access.Within(name, mount.Path) {
			continue
		}
		inSkeleton := slices.ContainsFunc(e.Skeleton, func(n plan.Node) bool { return n.Path == mount.Path })
		if top.Kind == plan.MaskDir || top.Kind == plan.Cover && !inSkeleton || top.Kind == plan.Scratch && !mount.Create {
			t.Fatalf("%s has no mount point in %+v", mount.Path, top)
		}
		top = mount
	}
	switch top.Kind {
	case 0, plan.ReadOnly:
		return readable
	case plan.Writable:
		return writable
	default:
		return hidden
	}
}

func TestPlansGiveThePolicysVerdicts(t *testing.T) {
	disk := newDisk()
	paths := slices.DeleteFunc(slices.Sorted(maps.Keys(disk)), func(name string) bool {
		return name == "/" || access.Within(name, "/dev") || access.Within(name, "/proc")
	})
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var rules []access.Rule
		for range random.IntN(7) {
			rule := access.Rule{Path: paths[random.IntN(len(paths))], Effect: access.Effect(1 + random.IntN(4)), Class: access.Builtin + access.Class(random.IntN(2))}
			if rule.Path != hostTemp || rule.Class == access.Named {
				rules = append(rules, rule)
			}
		}
		for _, features := range []host.Features{both, noListener, noNamespaces} {
			r := request(features, disk, rules...)
			result := mustPlan(t, r)
			for _, name := range paths {
				if disk[name] != unix.S_IFREG {
					continue
				}
				if problem := compare(t, r, result, name); problem != "" {
					t.Fatalf("seed %d, host %+v, %s: %s\nrules %v", seed, features, name, problem, rules)
				}
			}
		}
	}
}

func compare(t *testing.T, r Request, result *Result, name string) string {
	t.Helper()
	want, _ := levelOf(r.Profile.Files, name)
	s, rights := result.Plan.Supervision, granted(result, name)
	reads, writes := rights&unix.LANDLOCK_ACCESS_FS_READ_FILE != 0, rights&plan.Write != 0
	supervised := slices.ContainsFunc(s.Trees, func(tree string) bool { return access.Within(name, tree) })
	switch {
	case want >= readable && !reads:
		return "Landlock does not let it be read"
	case want == writable && !writes && !supervised:
		return "nobody would write it"
	case supervised && writes:
		return "Landlock lets a supervised tree be written"
	case result.Plan.Namespaced && mountedLevel(t, result.Plan.FileView, name) != want:
		return fmt.Sprintf("the mounts give level %d, not %d", mountedLevel(t, result.Plan.FileView, name), want)
	case !result.Plan.Namespaced && want < writable && writes:
		return "Landlock lets it be written"
	case !result.Plan.Namespaced && want == hidden && reads && !s.EnforceReads:
		return "nothing stops it being read"
	}
	return ""
}

func TestAbsentDenyNeedsAListener(t *testing.T) {
	written, builtin := denyWrite("/new", access.Named), denyWrite("/new", access.Builtin)
	if _, err := Make(request(noListener, newDisk(), written)); err == nil || !strings.Contains(err.Error(), written.Path) {
		t.Errorf("a written deny: got %v, want a refusal that names it", err)
	}
	if got := mustPlan(t, request(noListener, newDisk(), builtin)).Plan.Supervision.Protected; len(got) > 0 {
		t.Errorf("an auto-run file: protected are %q", got)
	}
	if got := mustPlan(t, request(both, newDisk(), written)).Plan.Supervision.Protected; !slices.Equal(got, []string{written.Path}) {
		t.Errorf("with a listener: protected are %q", got)
	}
}

func TestProtectExistingTrapsNoFileCall(t *testing.T) {
	r := request(both, newDisk(), denyWrite("/a/b/f", access.Builtin))
	r.Profile.ProtectAbsent = false
	result := mustPlan(t, r)
	const fileCalls = filter.Writes | filter.Reads | filter.Listings | filter.Access | filter.MetadataByName | filter.MetadataByFD
	if trapped := result.Plan.Filter & fileCalls; trapped != 0 {
		t.Errorf("traps %#x", trapped)
	}
	if got, want := result.Plan.FileView.Pins, []string{workspace + "/a/b", workspace + "/a"}; !slices.Equal(got, want) {
		t.Errorf("pins %q, want %q", got, want)
	}
}

func TestProtectedPathBehindAnUnsearchableDirectoryIsNotTakenForAbsent(t *testing.T) {
	disk := newDisk()
	disk[workspace+"/sealed"] = unix.S_IFDIR
	result := mustPlan(t, request(noListener, disk, denyWrite("/sealed/hooks", access.Builtin)))
	if got := mountedLevel(t, result.Plan.FileView, workspace+"/sealed/hooks"); got != readable {
		t.Errorf("level %d, want read-only", got)
	}
}

func TestOpenNetworkNeedsSomethingToCloseAbstractSockets(t *testing.T) {
	old := noListener
	old.LandlockABI = plan.ABIScopes - 1
	for features, refused := range map[host.Features]bool{old: true, noListener: false} {
		r := request(features, newDisk())
		r.Profile.Network.Unrestricted = true
		if _, err := Make(r); (err != nil) != refused {
			t.Errorf("ABI %d: got %v", features.LandlockABI, err)
		}
	}
}
