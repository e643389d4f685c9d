package execute

import (
	"os"
	"os/exec"
	"slices"
	"testing"
)

const commitLine = "printf '%s' \"$(cat <<'EOF'\nDon't fail (ever\nEOF\n)\""

func mac(installed ...string) shells {
	return shells{true, func(path string) bool {
		return path == appleBash || path == "/bin/zsh" || slices.Contains(installed, path)
	}}
}

func TestChoiceOfShell(t *testing.T) {
	for _, c := range []struct {
		shells     shells
		line, want string
	}{
		{mac(), commitLine, "/bin/zsh"},
		{mac(), "cat <<EOF\n$(date)\nEOF", appleBash},
		{mac(), `echo "$(cat <<<x)"`, appleBash},
		{mac("/opt/homebrew/bin/bash"), commitLine, "/opt/homebrew/bin/bash"},
		{shells{false, func(string) bool { return true }}, commitLine, "/bin/bash"},
		{shells{false, func(string) bool { return false }}, "true", "/bin/sh"},
	} {
		if got := c.shells.forLine(c.line); got[0] != c.want || got[len(got)-1] != c.line {
			t.Errorf("%q runs as %q, want %s", c.line, got, c.want)
		}
	}
}

func TestZshReadsALineAsBashDoes(t *testing.T) {
	zsh, err := exec.LookPath("zsh")
	if err != nil && os.Getenv("SBX_TEST_NO_SKIP") == "" {
		t.Skip(err)
	}
	line := `x="a b"; printf '[%s]' $x "$x[1]"; a=(p q); echo ${a[0]} ${#a[@]} absent* =ls 'a\nb' {1,2}; cat <(echo c); ` +
		`[[ ab =~ a(b) ]] && echo ${BASH_REMATCH[1]}; status=3 path=x; ls -d /; ` + commitLine
	got, err := exec.Command(zsh, mac().forLine(line)[1:]...).CombinedOutput()
	if want := "[a][b][a b[1]]p 2 absent* =ls a\\nb 1 2\nc\nb\n/\nDon't fail (ever"; string(got) != want || err != nil {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}
