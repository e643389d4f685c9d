package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const (
	maskedSecret = "canary-5f1e9c"
	realDotenv   = "\ufeff# the API\r\nPORT=3000\r\nexport API_TOKEN=\"" + maskedSecret + "\" # rotate\r\nPRIVATE_KEY='one\r\n" + maskedSecret + "'\r\n"
	maskedDotenv = "\ufeff# the API\r\nPORT=3000\r\nexport API_TOKEN=\"sbx-masked-API_TOKEN\" # rotate\r\nPRIVATE_KEY='sbx-masked-PRIVATE_KEY'\r\n"
)

func TestMaskedFileShowsSettingsAndCannotBeWritten(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		const file = "packages/api/.env"
		w.Write(file, realDotenv)
		w.Write("venv/.env/bin/activate", "not a dotenv file\n")
		w = w.With("--mask-name", ".env")
		for _, flags := range [][]string{nil, {"--explain"}, {"--use", "read-only"}} {
			w.With(flags...).Sh("test -r $1 && test -f $1 && ! test -w $1 && cat $1 venv/.env/bin/activate", file).
				OK().StdoutIs(maskedDotenv + "not a dotenv file\n").Lacks("masked "+w.Path(file))
		}
		w.Sh(`exec 3<$1; cat /proc/self/fd/3; grep -rs canary "$TMPDIR" /proc/self/environ; exit 0`, file).OK().StdoutIs(maskedDotenv)
		w.WantDenied([]string{file}, "echo x >> "+file, "cat <> "+file, "chmod 600 "+file, "sed -i s/3000/1/ "+file, "rm "+file)
	})
}

func TestMaskedFileThatIsALinkShowsItsTarget(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write("shared/settings", realDotenv)
		w.Symlink("../shared/settings", "app/.env")
		w.Write("~/granted/settings", realDotenv)
		w.Symlink(w.Path("~/granted/settings"), ".env")
		w.With("--mask-name", ".env", "--allow-read", "~/granted").Sh("cat app/.env shared/settings .env ~/granted/settings").
			OK().StdoutIs(strings.Repeat(maskedDotenv, 4))
	})
}

func TestFileThatCannotBeMaskedIsDenied(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		for content, cause := range map[string]string{
			"A=1\n" + maskedSecret + "\n":                     "line 2 is not of the form NAME=value",
			"A=\"" + maskedSecret + "\n":                      "line 1 has a quote that is never closed",
			"A=" + maskedSecret + "\xff\n":                    "not UTF-8",
			"A=" + maskedSecret + strings.Repeat("\n", 1<<20): "limit of 1 MiB",
		} {
			w.Write("app/.env", content)
			w.With("--mask-name", ".env").Exec("cat", "app/.env").Fails().Lacks(maskedSecret).StderrHas("app/.env cannot be masked, so it is denied", cause)
		}
	})
}

func TestMaskStaysWhenTheUserSavesTheFileDuringARun(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Write(".env", realDotenv)
		// Without a supervisor the mount comes back a moment later, so the command waits for it.
		running := w.Start(w.With("--mask-name", ".env").ExecCommand("sh", "-c",
			`echo ready; until test -e saved && ! test -w .env; do sleep 0.05; done; cat .env`))
		running.Await("ready")
		if err := os.Rename(w.Write("next", realDotenv+"MORE_TOKEN="+maskedSecret), w.Path(".env")); err != nil {
			t.Fatal(err)
		}
		w.Write("saved", "")
		running.Wait().OK().StdoutIs("ready\n" + maskedDotenv)
	})
}
