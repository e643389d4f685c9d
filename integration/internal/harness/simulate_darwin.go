package harness

// There is one host, the real one.

func simulate(Host, string) error { return nil }

func (w *World) prepareHost() {}
