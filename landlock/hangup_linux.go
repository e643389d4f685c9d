package landlock

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// checkHangingUp refuses a host on which sbx's processes could not tell each other
// that a run is over, and would wait for ever. Codex's sandbox is one.
func checkHangingUp() error {
	pair, err := wire.Pair()
	if err == nil {
		err = os.NewSyscallError("shutdown", unix.Shutdown(pair[0], unix.SHUT_WR))
		sys.Close(pair[:]...)
	}
	if err != nil {
		return fmt.Errorf("sbx cannot use sockets here (%w), as happens inside an agent's own sandbox\n"+
			"turn that sandbox off", err)
	}
	return nil
}
