package toolchain

// linkMiseTrust lets mise find, in the moved state directory, which projects the user trusts.
func linkMiseTrust(s *setup) {
	const trusted = "mise/trusted-configs"
	if hosts := s.readable("$XDG_STATE_HOME/" + trusted); hosts != "" && s.moved("XDG_STATE_HOME") {
		s.link(hosts, "state/"+trusted)
	}
}
