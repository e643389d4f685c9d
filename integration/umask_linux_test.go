package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The supervisor reads a caller's umask only where it can differ from the first.
func TestEachProcessCreatesUnderItsOwnUmask(t *testing.T) {
	const line = `make() { touch f$1; mkdir d$1; mkfifo p$1; }
		make 0; (umask 077; make 1); make 2; (umask 0; make 3); umask 026; make 4; stat -c '%n %a' *`
	withUmask := []string{"sh", "-c", `umask 027; exec "$@"`, "sh"}
	harness.Each(t, func(_ *testing.T, w *harness.World) {
		want := w.In(w.Mkdir("~/control")).Bare(append(withUmask, "sh", "-c", line)...).OK().StdoutHas("f0 640", "f1 600", "f3 666", "d4 751").Stdout
		w.Run(w.Command(append(withUmask, w.Binary, "exec", "--", "sh", "-c", line)...)).OK().StdoutIs(want)
	})
}
