package stored

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/sbx-run/sbx/internal/tools/checkpoint"
	"github.com/sbx-run/sbx/profile"
)

// The first checkpoint is a run's and the second an undo's. The patches read
// every changed file back from the store.
func TestCheckpoints(t *testing.T) {
	store := checkpoint.Open(released(t), nil)
	for id := 1; id <= 2; id++ {
		report, err := store.Changes(id, true)
		must(t, err)
		wantFields(t, report, read(t, fmt.Sprintf("changes-%d.json", id)))
	}
}

// Undoing the run brings back content that only the released store holds.
func TestUndoOfCheckpoints(t *testing.T) {
	before := tree{
		".gitignore":   {0o644, "*.log\n"},
		".sbx.yaml":    {0o644, string(read(t, "policy.yaml"))},
		"a.log":        {0o644, "x\n"}, // the run made it, but the stored rules ignore it
		"gone.txt":     {0o644, "old\n"},
		"run.sh":       {0o644, "echo hi\n"},
		"src":          {fs.ModeDir | 0o755, ""},
		"src/main.txt": {0o644, "one\ntwo\n"},
	}
	afterRun := maps.Clone(before)
	delete(afterRun, "gone.txt")
	maps.Copy(afterRun, tree{
		"empty":        {fs.ModeDir | 0o755, ""},
		"link":         {fs.ModeSymlink, "src/main.txt"},
		"run.sh":       {0o755, "echo hi\n"},
		"src/main.txt": {0o644, "one\ntwo\nthree\n"},
	})
	afterUndo := maps.Clone(afterRun)
	afterUndo["gone.txt"] = before["gone.txt"]

	p := moved(t, released(t), "7bacce967ba55b6936f1b604835c90d5ad21ab6d2eb484eb6fe2bc8ce54962e0", "1.json", "2.json")
	afterUndo.write(t, p.Workspace)
	store := checkpoint.Open(p, nil)
	for _, step := range []struct {
		id   int
		want tree
	}{{2, afterRun}, {1, before}} {
		plan, err := store.PlanUndo(step.id, nil)
		must(t, err)
		_, err = store.Undo(plan, false)
		must(t, err)
		if got := readTree(t, p.Workspace); !maps.Equal(got, step.want) {
			t.Fatalf("undoing checkpoint %d left\n%v\nwant\n%v", step.id, got, step.want)
		}
	}
}

// A new checkpoint raises the store's format, and changes none that is there.
func TestCheckpointsSurviveTheUpgradeOfTheStore(t *testing.T) {
	old := released(t)
	other := *old
	var err error
	other.Workspace, err = filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	run, err := checkpoint.Open(&other, nil).Begin(nil, "")
	must(t, err)
	must(t, run.Finish(0))
	if version, err := os.ReadFile(old.Dirs.State + "/checkpoints/version"); err != nil || string(version) == "1\n" {
		t.Errorf("the store has format %s, %v", version, err)
	}
	report, err := checkpoint.Open(old, nil).Changes(1, true)
	must(t, err)
	must(t, report.Err())
	wantFields(t, report, read(t, "changes-1.json"))
}

// Only the stored inventory can tell that saved.txt was the ignored .env.
func TestCheckpointsOfFormat2(t *testing.T) {
	const dir = "testdata/checkpoints-v2/"
	p := &profile.Profile{Workspace: workspace, Dirs: profile.Dirs{Home: t.TempDir(), State: t.TempDir()}}
	must(t, os.CopyFS(p.Dirs.State, os.DirFS(dir+"state")))
	report, err := checkpoint.Open(p, nil).Changes(1, true)
	must(t, err)
	want, err := os.ReadFile(dir + "changes-1.json")
	must(t, err)
	wantFields(t, report, want)

	p = moved(t, p, "748d316027c6a0aabcbe6290523480368417990aa7e6cbb87173223a04ebe2c1", "1.json")
	files := tree{
		".gitignore": {0o644, ".env\nbuild/\n"},
		"a.txt":      {0o644, "new\n"},
		"b.txt":      {0o644, "new\n"},
		"saved.txt":  {0o644, "TOKEN=dummy-for-the-fixture\n"},
		"build":      {fs.ModeDir | 0o755, ""},
		"build/out":  {0o644, "new\n"},
	}
	files.write(t, p.Workspace)
	store := checkpoint.Open(p, nil)
	plan, err := store.PlanUndo(1, nil)
	must(t, err)
	_, err = store.Undo(plan, false)
	must(t, err)
	delete(files, "b.txt")
	files["a.txt"] = file{0o644, "old\n"}
	if got := readTree(t, p.Workspace); !maps.Equal(got, files) {
		t.Errorf("the undo left\n%v\nwant\n%v", got, files)
	}
}

// moved gives a copy of the fixtures an empty workspace that a test may write. The
// workspace's path is in the records, in their directory's name, and in the
// scope, which is named by its hash. Snapshots and contents stay as released.
func moved(t *testing.T, p *profile.Profile, oldScope string, recordNames ...string) *profile.Profile {
	home, err := filepath.EvalSymlinks(p.Dirs.Home)
	must(t, err)
	p.Workspace = filepath.Join(home, "app")
	must(t, os.Mkdir(p.Workspace, 0o755))
	must(t, os.Chmod(p.Workspace, 0o755))

	digest := func(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
	object := func(name string) string { return "checkpoints/objects/" + name[:2] + "/" + name[2:] }
	records := func(root string) string { return "checkpoints/workspaces/" + digest([]byte(root))[:32] + "/" }
	rehomed := func(name string) []byte {
		content, err := os.ReadFile(filepath.Join(p.Dirs.State, name))
		must(t, err)
		return bytes.ReplaceAll(content, []byte(filepath.Dir(workspace)), []byte(home))
	}
	save := func(name string, content []byte) {
		path := filepath.Join(p.Dirs.State, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, content, 0o600))
	}
	scope := rehomed(object(oldScope))
	save(object(digest(scope)), scope)
	for _, name := range recordNames {
		record := rehomed(records(workspace) + name)
		save(records(p.Workspace)+name, bytes.ReplaceAll(record, []byte(oldScope), []byte(digest(scope))))
	}
	return p
}

// tree is a workspace, by relative path.
type tree map[string]file

// file is a directory, a link and its target, or a file and its content.
type file struct {
	mode    fs.FileMode
	content string
}

func (files tree) write(t *testing.T, root string) {
	for name, f := range files {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		switch f.mode.Type() {
		case fs.ModeSymlink:
			must(t, os.Symlink(f.content, path))
			continue
		case fs.ModeDir:
			must(t, os.MkdirAll(path, 0o700))
		default:
			must(t, os.WriteFile(path, []byte(f.content), 0o600))
		}
		must(t, os.Chmod(path, f.mode))
	}
}

func readTree(t *testing.T, root string) tree {
	files := tree{}
	must(t, fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		info, err := entry.Info()
		must(t, err)
		f := file{mode: info.Mode()}
		switch path := filepath.Join(root, name); entry.Type() {
		case fs.ModeDir:
		case fs.ModeSymlink:
			f.mode = fs.ModeSymlink // its permissions differ between systems
			f.content, err = os.Readlink(path)
		default:
			var content []byte
			content, err = os.ReadFile(path)
			f.content = string(content)
		}
		files[name] = f
		return err
	}))
	return files
}
