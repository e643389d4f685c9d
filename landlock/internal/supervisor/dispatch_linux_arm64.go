package supervisor

// handleLegacy has nothing to do: arm64 has only the *at form of each call.
func (*call) handleLegacy() (outcome, bool) { return outcome{}, false }
