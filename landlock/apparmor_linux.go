package landlock

import (
	"fmt"

	"github.com/sbx-run/sbx/internal/base/text"
)

// apparmorSteps is a shell line that lets this one program use user namespaces on
// Ubuntu. Whoever can replace the program gets them too, so it must be root's.
func apparmorSteps(self string) string {
	const packaged, local = "/usr/bin/sbx", "/usr/local/bin/sbx"
	name, binary, before, after := "sbx", packaged, "", ""
	if self != packaged {
		name, binary = "sbx-local", local
	}
	if self != binary {
		before, after = fmt.Sprintf("sudo install %s %s && ", text.ShellQuote(self), local), " && "+local+" doctor # use that copy from now on"
	}
	return fmt.Sprintf("%secho 'abi <abi/4.0>, profile %s %s flags=(unconfined) { userns, }' | sudo tee /etc/apparmor.d/%[2]s && "+
		"sudo apparmor_parser --replace /etc/apparmor.d/%[2]s%[4]s", before, name, binary, after)
}
