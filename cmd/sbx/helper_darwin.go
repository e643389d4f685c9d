package main

import "github.com/sbx-run/sbx/seatbelt"

func initBackend() { seatbelt.Init() }
