package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"

	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/probe/internal/attempt"
)

func (s *suite) tryRounds() error {
	for _, at := range []round{exact, canaries, online} {
		checks := s.selected(func(c *check) bool { return c.round == at })
		if len(checks) == 0 {
			continue
		}
		request := run.Request{Policy: s.policyWith(nil), AdjustProxy: standIn}
		if at == canaries {
			request.Policy = s.policyWith(s.canaryRules)
		}
		if at == online {
			request.AdjustProxy = nil
		}
		result, err := s.trySandboxed(request, run.Observer{}, checks)
		if err != nil {
			return err
		}
		if at == exact {
			s.described = result.Sandbox
		}
	}
	return nil
}

// trySandboxed makes the checks' attempts in one run.
func (s *suite) trySandboxed(request run.Request, observer run.Observer, checks []*check) (run.Outcome, error) {
	theirIn, ourOut, err := os.Pipe()
	if err != nil {
		return run.Outcome{}, err
	}
	ourIn, theirOut, err := os.Pipe()
	if err != nil {
		return run.Outcome{}, errors.Join(err, theirIn.Close(), ourOut.Close())
	}
	defer ourIn.Close()
	go func() {
		_ = json.NewEncoder(ourOut).Encode(attemptsOf(checks, func(c *check) attempt.Attempt { return c.try }))
		_ = ourOut.Close()
	}()
	answer := make(chan []attempt.Outcome)
	go func() { answer <- decodeOutcomes(ourIn) }()

	request.Args = s.helperCommand(roleInside)
	for _, f := range []*os.File{theirIn, theirOut, s.scratch.lifeline} {
		fd := int(f.Fd())
		request.KeepFDs, request.Args = append(request.KeepFDs, fd), append(request.Args, strconv.Itoa(fd))
	}
	result, err := s.execute(request, observer)
	err = errors.Join(err, theirIn.Close(), theirOut.Close())
	outcomes := <-answer
	if err == nil && result.TimedOut {
		outcomes = slices.Repeat([]attempt.Outcome{{Verdict: attempt.Broke, Detail: result.Failure}}, len(checks))
	}
	if err == nil && len(outcomes) != len(checks) {
		err = fmt.Errorf("the probing program ended with status %d and no results %s\ncheck that the policy lets %s run", result.ExitCode, result.Failure, s.program)
	}
	if err != nil {
		return result, err
	}
	for i, c := range checks {
		if c.inside = outcomes[i]; c.inside.Created {
			s.scratch.undoCreation(string(c.try.Target))
		}
	}
	return result, nil
}

// confined runs a command as "sbx exec" does, but with no approval, checkpoint or audit record.
func confined(request run.Request, observer run.Observer) (run.Outcome, error) {
	r, err := run.Prepare(request)
	if err != nil {
		return run.Outcome{}, err
	}
	return r.Exec(context.Background(), observer)
}

func (s *suite) makeControls() error {
	checks := s.selected(func(c *check) bool { return c.control.Op != "" })
	input, err := json.Marshal(attemptsOf(checks, func(c *check) attempt.Attempt { return c.control }))
	if err != nil {
		return err
	}
	// A sibling of the bystander, as the sandboxed program is: the kernel lets a
	// parent do things to a process that it lets no other do.
	args := s.helperCommand(roleControl)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stderr, cmd.ExtraFiles = s.environ, bytes.NewReader(input), os.Stderr, []*os.File{s.scratch.lifeline}
	output, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("cannot make the controls: %w", err)
	}
	outcomes := decodeOutcomes(bytes.NewReader(output))
	if len(outcomes) != len(checks) {
		return errors.New("cannot make the controls: the probing program gave no results")
	}
	for i, c := range checks {
		c.outside = outcomes[i]
	}
	return nil
}

func attemptsOf(checks []*check, pick func(*check) attempt.Attempt) []attempt.Attempt {
	attempts := make([]attempt.Attempt, len(checks))
	for i, c := range checks {
		attempts[i] = pick(c)
	}
	return attempts
}

// decodeOutcomes returns none unless it has them all.
func decodeOutcomes(in io.Reader) (outcomes []attempt.Outcome) {
	const maxAnswer = 64 << 20
	if json.NewDecoder(io.LimitReader(in, maxAnswer)).Decode(&outcomes) != nil {
		return nil
	}
	return outcomes
}
