package toolchain

func configureRuby(s *setup) {
	host := s.readable("$GEM_HOME")
	if host == "" || host == s.env["GEM_HOME"] {
		return
	}
	if s.env["GEM_PATH"] == "" {
		host += ":" // a final colon keeps the default directories
	}
	s.extend("GEM_PATH", ":", host)
}
