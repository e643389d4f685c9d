package text

import (
	"os/exec"
	"testing"
)

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		"plain 日本語 \"q\"": "plain 日本語 \"q\"",
		"a\nb\x1b[2J":     `a\nb\x1b[2J`,
		"\u202eexe\u009b": `\u202eexe\u009b`,
		"\xff":            `\xff`,
	} {
		if got := Escape(in); got != want {
			t.Errorf("Escape(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestShellJoinSurvivesAShell(t *testing.T) {
	for _, word := range []string{"", "a b", "it's", "$(x)`y`", "a\nb", "~", "*", "a=b", "a;b", "\\"} {
		out, err := exec.Command("sh", "-c", ShellJoin([]string{"printf", "[%s]", word})).Output()
		if err != nil || string(out) != "["+word+"]" {
			t.Errorf("%q came back as %q, %v", word, out, err)
		}
	}
}
