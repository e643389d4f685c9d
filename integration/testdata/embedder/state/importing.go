//go:build importing

package main

import (
	_ "github.com/sbx-run/sbx"
	_ "github.com/sbx-run/sbx/landlock"
	_ "github.com/sbx-run/sbx/netproxy"
	_ "github.com/sbx-run/sbx/profile"
	_ "github.com/sbx-run/sbx/profile/access"
	_ "github.com/sbx-run/sbx/sandbox"
	_ "github.com/sbx-run/sbx/seatbelt"
)
