package agent

import (
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/internal/gate/approval"
)

func awkwardWords() []string {
	pieces := []string{"'", `"`, `\`, "$x", "$(id)", "`", "!", "\n", "\t", "\r", "\x15", "\x1b", "\x7f", " ", "%41", "é", "a", "-", "#", "~", "=", `"$(id)"`}
	random := rand.New(rand.NewPCG(1, 2))
	words := make([]string, 200)
	for i := range words {
		for range random.IntN(8) {
			words[i] += pieces[random.IntN(len(pieces))]
		}
	}
	return words
}

func TestQuotedWordsArriveByteForByte(t *testing.T) {
	words := awkwardWords()
	for _, typed := range []bool{false, true} {
		line := quoteCommand(append([]string{"sbx"}, words...), typed)
		if back, ok := unquoteCommand(line); !ok || !slices.Equal(back[1:], words) {
			t.Errorf("typed=%v: the words do not come back", typed)
		}
		if strings.ContainsAny(line, "\r\x15\x1b\x7f") || typed && strings.Contains(line, "\t") {
			t.Errorf("typed=%v: a line editor would act on the line", typed)
		}
		for _, shell := range []string{"sh", "bash", "zsh", "fish"} {
			if _, err := exec.LookPath(shell); err != nil && shell != "sh" {
				t.Logf("%s is not installed", shell)
				continue
			}
			cmd := exec.Command(shell, "-c", `printf '%s\0' `+line)
			cmd.Env = append(cmd.Environ(), "HOME="+t.TempDir(), "XDG_CONFIG_HOME=", "XDG_DATA_HOME=", "LC_ALL=C")
			out, err := cmd.Output()
			args := strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
			if err != nil || !slices.Equal(DecodeArgs(args[1:]), words) {
				t.Errorf("%s, typed=%v: the words changed (%v)", shell, typed, err)
			}
		}
	}
}

var testWrapper = wrapper{self: "/opt/my tools/sbx", workspace: "/w", caller: approval.Caller{Agent: "claude", Session: "s"}, flags: []string{"--use=strict"}}

func TestOnlyTheWrapperIsUnwrapped(t *testing.T) {
	w := testWrapper
	wrapped := w.exec("echo 'a'", "T")
	forged := w
	forged.workspace = "/"
	for _, line := range []string{wrapped, w.exec(wrapped, ""), forged.exec("echo 'a'", "")} {
		if got := w.unwrap(line); got != "echo 'a'" {
			t.Errorf("%s gives %s", line, got)
		}
	}
	for _, line := range []string{
		wrapped + "; id", wrapped + " x", wrapped + " > f", "A=1 " + wrapped, "cd / && " + wrapped,
		strings.Replace(wrapped, " -c ", " --allow-write / -c ", 1), strings.Replace(wrapped, "/opt", "/tmp", 1),
	} {
		if got := w.unwrap(line); got != line {
			t.Errorf("%s is taken for %s", line, got)
		}
	}
}

func TestLoneCd(t *testing.T) {
	for _, line := range []string{"cd", "cd ..", "cd -", " cd -P -- src/é ", "cd ~/x;", `cd 'a b'/"c d"/e\ f`, `cd "$HOME"`, `cd "$HOME/x"`, "cd $OLDPWD", "cd ${PWD}/x\n"} {
		if !isLoneCd(line) {
			t.Errorf("%q is not a lone cd", line)
		}
	}
	for _, line := range []string{
		"cd x && id", "cd x; id", "cd x\nid", "cd\nid", "cd $(id)", "cd `id`", `cd "$(id)"`, "cd x > f", "A=1 cd x", "cdx", "cd x y", "cd x &", "cd <(id)",
		"cd $TOKEN", "cd $HOME_TOKEN", `cd "$PWD_TOKEN"`, "cd ${PATH:=x}", "cd *(e:id:)", "cd (id)", `cd '\'';id;'`, "cd 'x\x15id\n'", "cd !!", `cd "!!"`, "cd ~[x]", "cd x\tid",
	} {
		if isLoneCd(line) {
			t.Errorf("%q would run outside the sandbox", line)
		}
	}
}

func TestLoneElevation(t *testing.T) {
	w := testWrapper
	want := approval.Elevation{Network: true, Reason: "a b", Args: []string{"make", "-j", "\x1b"}}
	for _, line := range []string{"sbx elevate --network --reason 'a b' -- make -j '\x1b'", "sbx elevate --reason=\"a b\" --network make -j $'\\x1b'", w.elevate(want, "T")} {
		if got, ok := w.readElevation(line); !ok || !got.Network || got.Reason != want.Reason || !slices.Equal(got.Args, want.Args) || got.Caller.Ticket != "" {
			t.Errorf("%q gives %+v, %v", line, got, ok)
		}
	}
	for _, line := range []string{
		"sbx elevate --reason x -- a; b", "sbx elevate --reason x -- a $(b)", "A=1 sbx elevate --reason x -- a", "sbx elevate --reason x -- a > f",
		"sbx elevate --policy p --reason x -- a", "sbx elevate --ticket T --reason x -- a", "sbx elevate --workspace / --reason x -- a", "echo elevate",
	} {
		if _, ok := w.readElevation(line); ok {
			t.Errorf("%q is taken for a lone elevation", line)
		}
	}
}
