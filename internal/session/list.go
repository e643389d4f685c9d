package session

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/sbx-run/sbx/internal/run/holder"
)

func idOf(address holder.Address) string { return address.Name()[:min(len(address.Name()), 8)] }

// Live is a session that has a holder.
type Live struct {
	Status
	address holder.Address
}

// List returns the user's sessions, oldest first, even if some could not be asked.
func List(state string) (sessions []Live, err error) {
	for _, address := range holder.All(state) {
		answer, failure := askAt(address, verbDescribe)
		if err = errors.Join(err, failure); answer.Status != nil {
			sessions = append(sessions, Live{*answer.Status, address})
		}
	}
	slices.SortFunc(sessions, func(a, b Live) int { return a.Started.Compare(b.Started) })
	return sessions, err
}

// End returns once the session's processes are gone, with the warnings of the
// last review. They are not yet escaped.
func (l Live) End() (warnings []string, err error) {
	answer, err := askAt(l.address, verbEnd)
	return answer.Warnings, err
}

// askAt returns an empty reply for a session that has just ended.
func askAt(address holder.Address, v verb) (reply, error) {
	conn, err := address.Dial()
	if errors.Is(err, holder.ErrAbsent) {
		return reply{}, nil
	} else if err != nil {
		return reply{}, fmt.Errorf("session %s: %w", idOf(address), err)
	}
	defer conn.Close()
	answer, err := ask(conn, request{Verb: v})
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return answer, fmt.Errorf("session %s does not answer; kill the process \"sbx %s %s\", which ends all of it", idOf(address), HolderCommand, address)
	}
	return answer, nil
}
