package main

import "github.com/sbx-run/sbx/landlock"

func initBackend() { landlock.Init() }
