//go:build !sbxtest

package probe

import "github.com/sbx-run/sbx/internal/run"

func (s *suite) execute(request run.Request, observer run.Observer) (run.Outcome, error) {
	return confined(request, observer)
}
