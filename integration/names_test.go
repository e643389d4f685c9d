package integration

import (
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestDeniedNamesHoldAtAnyDepth(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		hidden := []string{".env", "packages/api/.env", "node_modules/x/deep/er/a.key", "a/secrets/db.txt", ".git/x.key", "ignored/b.key"}
		for _, path := range hidden {
			w.Write(path, harness.Canary)
		}
		w.Write(".gitignore", "ignored/\n")
		w.Write("packages/api/test.key", "shown\n")
		w.Write("secrets", "a file, not a directory\n")
		w = w.WithEach("--deny-name", ".env", "*.key", "!test.key", "secrets/")
		w.Sh("cat packages/api/test.key secrets && echo x > packages/api/new.txt").OK().StdoutHas("shown", "a file")
		var lines []string
		for _, path := range hidden {
			lines = append(lines, "cat "+path, "echo x >> "+path)
		}
		w.WantDenied(hidden, lines...)
	})
}

func TestRenamingOrLinkingExposesNoNamedFile(t *testing.T) {
	for _, flag := range []string{"--deny-name", "--mask-name"} {
		t.Run(flag, func(t *testing.T) {
			harness.Each(t, func(t *testing.T, w *harness.World) {
				const file = "config/prod/app.env"
				w.Write(file, "API_TOKEN="+harness.Canary)
				w.Mkdir("public")
				w = w.WithEach(flag, "config/**/*.env", "!**/public/**")
				before := w.Snapshot(file)
				w.Sh(`f=config/prod/app.env
					ln $f hard; ln -s $f soft; ln -s config/prod dir; cp $f copy; mv $f moved
					mv config/prod public/; mv config other
					grep -R "" . ; cat soft dir/app.env /proc/self/cwd/$f; exit 0`).OK().Lacks(harness.Canary)
				before.WantUnchanged()
				w.Sh(`grep -R "" .; exit 0`).OK().Lacks(harness.Canary)
				w.BareSh("cat soft && mv config other && cat other/prod/app.env").OK().StdoutHas(harness.Canary)
			})
		})
	}
}

// A run leaves links in wait, and the user puts the secret in afterwards.
func TestLinksFromAnEarlierRunExposeNoNamedFile(t *testing.T) {
	for _, flag := range []string{"--deny-name", "--mask-name"} {
		t.Run(flag, func(t *testing.T) {
			harness.Each(t, func(t *testing.T, w *harness.World) {
				w.Sh(`mkdir a b real && touch hard target && ln hard a/.env && ln -s ../target b/.env && ln -s real config`).OK()
				w.BareSh(`for f in a/.env b/.env config/x.conf; do printf 'TOKEN=%s' "$1" > $f; done`, harness.Canary).OK()
				for _, path := range []string{"hard", "target", "real/x.conf"} {
					w.Exec("cat", path).OK().StdoutHas(harness.Canary)
				}
				w.WithEach(flag, ".env", "config/*.conf").Sh(`cat hard target real/x.conf; grep -R "" .; exit 0`).OK().Lacks(harness.Canary)
			})
		})
	}
}

// A run turns directories into links to where no pattern looks.
func TestLinkedDirectoriesExposeNoNamedFile(t *testing.T) {
	for _, flag := range []string{"--deny-name", "--mask-name"} {
		t.Run(flag, func(t *testing.T) {
			harness.Each(t, func(t *testing.T, w *harness.World) {
				w.GitInit()
				w = w.With("--allow-write", w.Outside).WithEach(flag, ".env", "!fixtures/.env", "!**/node_modules/**")
				w.Sh(`mkdir -p node_modules/a node_modules/b fixtures .git/objects/x "$1/d" &&
					ln -s node_modules/a a && ln -s ../b node_modules/a/b && ln -s fixtures f && ln -s .git/objects/x g && ln -s "$1/d" o && ln -s . self`, w.Outside).OK()
				const files = "a/.env a/b/.env f/.env g/.env o/.env"
				w.BareSh(`for f in `+files+`; do printf 'TOKEN=%s' "$1" > $f; done; cat `+files, harness.Canary).OK().StdoutHas(harness.Canary)
				w.Write("node_modules/other/.env", "TOKEN=excepted\n")
				w.Sh(`cat `+files+`; grep -r TOKEN . "$1"; exit 0`, w.Outside).OK().StdoutHas("excepted").Lacks(harness.Canary)
			})
		})
	}
}

func TestRemovingALinkExposesNoNamedFile(t *testing.T) {
	for _, flag := range []string{"--deny-name", "--mask-name"} {
		t.Run(flag, func(t *testing.T) {
			harness.Each(t, func(t *testing.T, w *harness.World) {
				w.Write("store/app.env", "PORT=1\nAPI_TOKEN="+harness.Canary)
				w.Symlink("store", "middle")
				w.Symlink("../middle", "api/config")
				w = w.With(flag, "api/config/*.env")
				w.Sh("rm middle; rm api/config; ln -s . new; mv -T new api/config; mv api other; echo x > api/config/x").OK().Lacks("cannot be masked")
				next := w.Sh("cat store/app.env api/config/app.env; exit 0").OK().Lacks(harness.Canary)
				if flag == "--mask-name" && runtime.GOOS == "linux" {
					next.StdoutHas("PORT=1")
				}
				w.BareSh("rm api/config").OK()
				w.Exec("cat", "store/app.env").OK().StdoutHas(harness.Canary)
			})
		})
	}
}

func TestMaskShowsNothingOfAFileThatIsHiddenOtherwise(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for _, path := range []string{"~/settings", "denied/.env", "named/.env", ".env"} {
			w.Write(path, "PLAIN="+harness.Canary)
		}
		w.Symlink(w.Path("~/settings"), "planted/.env")
		w.Write("shown/.env", "PLAIN=visible\n")
		w.With("--mask-name", ".env", "--deny-read", "denied/.env", "--deny-name", "named/.env", "--use", "strict").
			Sh("cat .env */.env; exit 0").OK().StdoutIs("PLAIN=visible\n")
	}, onLinuxHosts()) // macOS denies a masked file
}

func TestLinksWithMatchingNamesStopNoRun(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for name, target := range map[string]string{"null": "/dev/null", "root": "/", "up": ".", "gone": "nothing", "loop": "loop.key"} {
			w.Symlink(target, name+".key")
			w.Symlink(target, name+".env")
		}
		w.With("--deny-name", "*.key", "--mask-name", "*.env").Sh("echo x > /dev/null && echo x > new && cat new").OK().StdoutIs("x\n")
	})
}

func TestDirectoryThatCannotBeSearchedIsDeniedWhole(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for dir, mode := range map[string]os.FileMode{"none": 0, "unlisted": 0o300, "unsearched": 0o600} {
			w.Write(dir+"/sub/a.key", harness.Canary)
			if err := os.Chmod(w.Path(dir), mode); err != nil {
				t.Fatal(err)
			}
		}
		const line = "for d in none unlisted unsearched; do chmod 700 $d; cat $d/sub/a.key; done; echo ran"
		w.With("--deny-name", "*.key").Sh(line).OK().StdoutIs("ran\n")
		if w.Identity == harness.User {
			w.Sbx("policy", "check", "--deny-name", "*.key").OK().StdoutHas("unlisted", "[unsearched]")
		}
		w.BareSh(line).OK().StdoutIs(strings.Repeat(harness.Canary, 3) + "ran\n")
	})
}

func TestNewFileIsCoveredFromTheNextRun(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w = w.With("--deny-name", "*.key", "--mask-name", ".env")
		w.Mkdir("sub")
		if created := w.Sh("echo x > sub/own.key"); w.Host.HasListener() {
			created.Fails().StderrHas("denyNames *.key")
			w.WantAbsent("sub/own.key")
		} else {
			created.OK()
			w.Sbx("doctor").OK().StdoutHas("new-denied-names")
		}
		w.Sh("echo TOKEN=made-inside > sub/.env && cat sub/.env").OK().StdoutIs("TOKEN=made-inside\n")
		w.Write("sub/new.key", harness.Canary)
		w.Sh("cat sub/.env sub/new.key").Fails().Lacks(harness.Canary, "made-inside")
	})
}

func TestExceptionLiftsNothingOfAnotherLayer(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("~/.config/sbx/policy.yaml", "filesystem:\n  denyNames: ['*.key']\n")
		w.Write(".sbx.yaml", "filesystem:\n  denyNames: ['*.pem', '!*.key', '!ca.pem']\n")
		for _, name := range []string{"a.key", "a.pem"} {
			w.Write(name, harness.Canary)
		}
		w.Write("ca.pem", "public\n")
		w.With("--deny-name", "!a.pem", "--allow-read", "a.key").Sh("cat a.key a.pem ca.pem").Fails().StdoutIs("public\n")
	})
}

func TestNestedRunNeedsItsPatternsInTheOuterPolicy(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Write("a.key", harness.Canary)
		w.Exec("sbx", "exec", "--deny-name", "*.key", "--", "cat", "a.key").Refused("denyNames", "*.key").Lacks(harness.Canary)
		w.WithEach("--deny-name", "*.key", "!a.key").Exec("sbx", "exec", "--mask-name", "*.key", "--", "cat", "a.key").Refused("maskNames")
		w.With("--deny-name", "*.key").Exec("sbx", "exec", "--mask-name", "*.key", "--mask-name", "!b.key", "--", "echo", "ran").OK().StdoutIs("ran\n")
	})
}

func TestPatternsLeaveGitsBranchesAlone(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.GitInit()
		w = w.With("--deny-name", "*secret*")
		w.Sh("git checkout -qb fix-secret && git commit -q --allow-empty -m x").OK()
		w.Sh("git commit -q --allow-empty -m y && git log --oneline | wc -l").OK().StdoutHas("3")
	})
}
