package safefile

import (
	"os"
	"os/exec"
	"testing"
	"time"
)

// past is a scratch directory with a state directory, and tree/ for runs to write.
type past struct {
	*testing.T
	dir string
}

func newPast(t *testing.T) past {
	t.Parallel()
	p := past{t, scratch(t)}
	p.user("mkdir tree")
	return p
}

// tick lets the clock of the file system move on.
func tick() { time.Sleep(25 * time.Millisecond) }

func (p past) user(script string) {
	p.Helper()
	tick()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = p.dir
	if output, err := cmd.CombinedOutput(); err != nil {
		p.Fatalf("%s: %v\n%s", script, err, output)
	}
	tick()
}

func (p past) resolver() *Resolver { return NewResolver(p.dir + "/state") }

func (p past) begin() *Run {
	run, err := p.resolver().BeginRun([]string{p.dir + "/tree"}, []byte(`"note"`))
	must(p.T, err)
	return run
}

func (p past) run(script string) {
	p.Helper()
	defer p.begin().End()
	p.user(script)
}

func (p past) want(planted bool, paths ...string) {
	p.Helper()
	for _, path := range paths {
		if r := p.resolver(); !Exists(p.dir+"/"+path) || r.Planted(p.dir+"/"+path) != planted {
			p.Errorf("%s: want it to exist, and planted to be %t", path, planted)
		}
	}
}

func TestLinksFromBeforeAndAfterAreTheUsers(t *testing.T) {
	p := newPast(t)
	p.user("mkdir tree/sub; ln -s / tree/before; ln -s / tree/sub/before; ln -s / outside")
	p.run("ln -s / tree/during")
	p.user("ln -s / tree/after")
	p.want(false, "tree/before", "tree/sub/before", "tree/after", "outside")
	p.run("true")
	p.want(false, "tree/before", "tree/sub/before", "tree/after")
	p.want(true, "tree/during")
}

func TestMovingTheUsersLinkPlantsIt(t *testing.T) {
	p := newPast(t)
	p.user("cd tree; mkdir a; ln -s / a/link; ln -s / one; ln -s / two; ln -s / three")
	p.run("cd tree; mv a b; mv one moved; ln -P two twin; ln -sfn /etc three; touch -h -d 2001-01-01 three")
	p.want(true, "tree/b/link", "tree/moved", "tree/twin", "tree/three")
	p.want(false, "tree/two")
}

func TestLinkThatSbxFollowedStaysTheUsers(t *testing.T) {
	p := newPast(t)
	p.user("mkdir tree/config; ln -s / tree/config/followed")
	r := p.resolver()
	_, err := r.Resolve(p.dir + "/tree/config/followed")
	run, errBegin := r.BeginRun([]string{p.dir + "/tree"}, nil)
	must(t, err, errBegin)
	p.user("touch tree/config/other")
	run.End()
	p.want(false, "tree/config/followed")
}

func TestACheckoutCanLaunderALink(t *testing.T) {
	p := newPast(t)
	p.user("mkdir tree/.git")
	p.run("true")
	p.user("ln -s / tree/checked-out")
	p.want(true, "tree/checked-out")
}

func TestHistoryFollowsTheDirectory(t *testing.T) {
	p := newPast(t)
	p.run("ln -s / tree/link")
	p.user("mv tree renamed")
	p.want(true, "renamed/link")
}

func TestRunUnderWayAndKilled(t *testing.T) {
	p := newPast(t)
	first, second := p.begin(), p.begin()
	first.End()
	p.user("ln -s / tree/link")
	p.want(true, "tree/link")
	if killed := KilledRuns(p.dir + "/state"); len(killed) > 0 {
		t.Fatal("a live run counts as killed")
	}
	must(t, second.record.Close())
	// A child of a parallel test may hold the lock between its fork and its exec.
	var killed []*Run
	for deadline := time.Now().Add(10 * time.Second); len(killed) == 0 && time.Now().Before(deadline); tick() {
		killed = KilledRuns(p.dir + "/state")
	}
	if len(killed) != 1 || string(killed[0].Note) != `"note"` || len(KilledRuns(p.dir+"/state")) > 0 {
		t.Fatalf("killed runs: %v", killed)
	}
	killed[0].End()
	p.user("ln -s / tree/later")
	p.want(true, "tree/link")
	p.want(false, "tree/later")
}

func TestRecordThatCannotBeReadVouchesForNothing(t *testing.T) {
	for _, content := range []string{"{", `{"version": 2}`} {
		t.Run(content, func(t *testing.T) {
			p := newPast(t)
			p.user("ln -s / tree/link")
			p.run("true")
			for _, name := range Names(p.dir + "/state/writable") {
				must(t, os.WriteFile(p.dir+"/state/writable/"+name, []byte(content), 0o600))
			}
			p.want(true, "tree/link")
			p.run("true")
			p.want(true, "tree/link")
		})
	}
}

func TestHistoryStartsWithEarlierWorkspaces(t *testing.T) {
	p := newPast(t)
	p.user("ln -s / tree/old")
	since := time.Now()
	p.user("ln -s / tree/new")
	must(t, StartHistory(p.dir+"/state", func() map[string]time.Time { return map[string]time.Time{p.dir + "/tree": since} }))
	p.want(false, "tree/old")
	p.want(true, "tree/new")
}
