//go:build !sbxtest

package probe

import "github.com/sbx-run/sbx/internal/run"

func execute(request run.Request, _ []string) (run.Result, error) { return run.Exec(request) }
