package denial

import "slices"

// closedOnMacOS explains the failures that only Seatbelt causes. It refuses without
// telling sbx, so each is known by the error that programs print, or, where sbx
// could not read that, guessed from the program.
func (f failure) closedOnMacOS() (lines []string) {
	if !f.Seatbelt {
		return nil
	}
	says := func(phrases ...string) bool { return containsAny(f.output, phrases...) }
	refused := says("not permitted", "eperm")
	online := len(f.Network.Domains) > 0 && !f.denied(refusedByProxy)
	for _, cause := range []struct {
		open, certain, likely bool
		symptom, line         string
	}{
		{
			f.MacOS.Trustd || f.Network.Unrestricted, says("-26276"), online && f.asksRegistry("go", "pip", "pip3", "pnpm", "rustup") || online && f.ran("gh"),
			"TLS failed or hung", "macOS's certificate verifier is closed, since it fetches URLs without the proxy; set macos.trustd: true in the policy",
		},
		{
			f.MacOS.ListParents, says("couldntreadcurrentdirectory"), f.ran("bun", "bunx"),
			"it could not read the current directory", "bun must list the directories above the workspace; set macos.listParents: true in the policy",
		},
		{
			f.MacOS.SystemVIPC, refused && says("shmget", "semget", "lmdb", "mdb_"), f.ran("initdb", "pg_ctl", "postgres", "parcel"),
			"it got no shared memory or semaphore", "System V IPC is closed, since macOS would share it with the host; set macos.systemVIPC: true in the policy",
		},
		{
			f.MacOS.LocalServers || f.Network.Unrestricted,
			says("listen eperm", "bind: operation not permitted", "bind(2)", "error while attempting to bind", "server_bind") && refused, false,
			"", "the command may not listen, since macOS shares loopback with the host; use --publish PORT for one port, or set macos.localServers: true in the policy",
		},
		{
			false, says("cannot create temp file for here document"), false,
			"", "Apple's bash keeps here-documents in /tmp or the current directory, whatever TMPDIR says; allow with --allow-write /tmp",
		},
		{
			false, says("sandbox_apply: operation not permitted"), false,
			"", "macOS does not nest sandboxes; turn the program's own off, as with swift build --disable-sandbox",
		},
	} {
		switch {
		case cause.open:
		case cause.certain:
			lines = append(lines, cause.line)
		case cause.likely && f.blind():
			lines = append(lines, "if "+cause.symptom+": "+cause.line)
		}
	}
	return lines
}

func (e Evidence) ran(programs ...string) bool {
	return slices.ContainsFunc(e.Calls, func(call Call) bool { return slices.Contains(programs, call.program()) })
}
