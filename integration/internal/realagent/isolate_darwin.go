package realagent

import "errors"

func isolate() error { return errors.New("real agents run only in a Linux network namespace") }
