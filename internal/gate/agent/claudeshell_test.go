package agent

import "testing"

func TestEndsLeniently(t *testing.T) {
	for line, want := range map[string]bool{
		"grep a b": true, "make && cat x | rg a 2>/dev/null": true, "A=1 diff a b": true, "[ -e a ]": true, "git -C sub --no-pager diff": true,
		"": false, "grep a b; make": false, "grep a b | wc": false, "echo $(grep a b)": false, "git log --grep diff": false, "A=1": false, "grep 'a": false,
	} {
		if endsLeniently(line) != want {
			t.Errorf("%q: want %v", line, want)
		}
	}
}

func TestUnwrapDropsOnlyItsOwnTail(t *testing.T) {
	w := testWrapper
	w.state = "/my state"
	for _, line := range []string{"ls", "grep a b", "a" + tailStart + "b; }"} {
		wrapped := w.exec(line, "")
		if got := w.unwrap(wrapped); got != line {
			t.Errorf("%s became %s", wrapped, got)
		}
		if longer := wrapped + "; { make; }"; w.unwrap(longer) != longer {
			t.Errorf("%s lost a command", longer)
		}
	}
}
