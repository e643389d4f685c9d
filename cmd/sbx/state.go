package main

import (
	"errors"
	"os"

	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/profile"
)

// requireOutside refuses inside a sandbox, where sbx's hidden state would look empty.
func requireOutside(subject string) error {
	if run.Inside() {
		return errors.New(subject + " out of a sandbox's reach: run this outside")
	}
	return nil
}

func stateDirs(subject string) (profile.Dirs, error) {
	if err := requireOutside(subject); err != nil {
		return profile.Dirs{}, err
	}
	return profile.UserDirs(os.Environ())
}
