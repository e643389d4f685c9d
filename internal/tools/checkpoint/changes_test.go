package checkpoint

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestDiffstat(t *testing.T) {
	f := newFixture(t)
	f.sh(`umask 22; printf 'a\nb\nc\n' >text; echo x | tee gone script; printf '\0' >blob; mkdir was-empty`)
	f.run(`umask 22; printf 'a\nB\nC\nD\n' >text; rm gone; chmod +x script; printf '\0\0' >blob; rmdir was-empty; mkdir new; touch new/empty`)
	_, got, _ := strings.Cut(f.changes(Latest).Text(), "\n\n")
	want := ` M blob       | binary, 1 -> 2 bytes
 D gone       | 1 -
 A new/empty  | empty
 M script     | mode 0644 -> 0755
 M text       | 5 +++--
 D was-empty/ | directory
 6 files changed, 3 insertions(+), 3 deletions(-)

Worth a second look:
  new executable: script

Files that were ignored or unreadable when the command started are not covered.
`
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestGitAppliesThePatch(t *testing.T) {
	f := newFixture(t)
	f.sh(`umask 22; seq 100 >long; printf 'a\r\nb\r\n' >crlf; printf x >unended; echo x | tee gone script to-link 'a "b' é; ln -s a link`)
	before := f.picture()
	f.run(`umask 22; seq 3 102 | sed s/50/-/ >long; printf 'a\r\n\351\r\n' >crlf; printf y >unended; rm gone link to-link; chmod +x script
		ln -s b link; ln -s c to-link; touch empty; echo ++ | tee 'a "b' é "$(printf 'new\nline')"`)
	after := f.picture()
	must(t, os.WriteFile(f.home+"/patch", []byte(f.changes(Latest).PatchText(false)), 0o600))
	f.undo(Latest)
	f.wantPicture("after undo", before)
	f.sh("umask 22; git apply ../patch")
	f.wantPicture("after git apply", after)
}

func TestHostileTextStaysText(t *testing.T) {
	f := newFixture(t)
	run, err := f.begin([]string{"echo", "\x1b[2J"})
	must(t, err)
	must(t, os.WriteFile(f.root+"/a\x1b[2J\n M forged", []byte("\x1b]0;title\a\rover\u202e\n"), 0o755))
	must(t, run.Finish(0))
	report := f.changes(Latest)
	list, err := f.List()
	must(t, err)
	for _, text := range []string{report.Text(), report.PatchText(true), report.PatchText(false), list.Text(), f.undo(Latest).Text()} {
		if strings.ContainsAny(text, "\x1b\a\r") || strings.Contains(text, "\n M forged") || !strings.Contains(text, `\x1b`) {
			t.Errorf("not escaped: %q", text)
		}
	}
	wantText(t, report.PatchText(true), `over\u202e`)
}

func TestWhatDeservesASecondLook(t *testing.T) {
	f := newFixture(t)
	f.sh("mkdir -p tests src .github/workflows db/migrations; touch a_test.go tests/gone.py src/app.spec.ts src/contest.go src/Latest.java Makefile; echo x >run.sh; chmod +x run.sh")
	f.run(`rm tests/gone.py; git init -q sub; ln -s /etc link
		echo x | tee -a a_test.go new_test.go src/app.spec.ts src/contest.go src/Latest.java Makefile run.sh tool conftest.py \
			.github/workflows/ci.yml package-lock.json db/migrations/1.sql .gitignore; chmod +x tool`)
	var got []string
	for _, finding := range f.changes(Latest).Review {
		got = append(got, finding.Kind+":"+finding.Path)
	}
	want := strings.Fields(`ci:.github/workflows/ci.yml ignore:.gitignore build:Makefile test:a_test.go test:conftest.py migration:db/migrations/1.sql
		symlink:link lockfile:package-lock.json test:src/app.spec.ts repository:sub/.git test:tests/gone.py executable:tool`)
	if !slices.Equal(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestHeadIsReadFromLooseAndPackedRefs(t *testing.T) {
	f := newFixture(t)
	f.sh("git init -qb main; git commit -qm one --allow-empty")
	commit := strings.TrimSpace(f.sh("git rev-parse HEAD"))
	f.run("git pack-refs --all")
	if report := f.changes(Latest); len(report.Review) != 0 || report.HeadAfter != (Head{"main", commit}) {
		t.Errorf("packing refs gave %v and %v", report.Review, report.HeadAfter)
	}
	f.run("git checkout -q --detach")
	wantText(t, f.changes(Latest).Text(), "to "+commit[:12]+" (detached)")
}
