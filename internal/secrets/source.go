package secrets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// The limits that docs/secrets.md states.
const (
	maxValueBytes = 16 << 10
	// commandTimeout leaves a person time to unlock a password manager.
	commandTimeout = 2 * time.Minute
)

// No error in this file quotes a value, or anything that a command printed.

// fetch reads a secret from its own source. Only a variable may be absent, since
// a masked file can still have it.
func (b *Broker) fetch(secret profile.Secret) (value string, found bool, err error) {
	var content []byte
	switch {
	case secret.File != "":
		if content, err = b.Paths.Read(secret.File, maxValueBytes); err != nil {
			return "", false, fmt.Errorf("%w; put the secret alone in that file", err)
		}
	case secret.Command != nil:
		if content, err = b.runCommand(secret.Command); err != nil {
			return "", false, err
		}
	default:
		value = cmp.Or(lookup(b.Offered, secret.Name), lookup(b.Environ, secret.Name))
		return value, value != "", nil
	}
	if content, err = profile.DecodeText(content); err != nil {
		return "", false, errNotOneLine
	}
	return string(content), true, nil
}

var errNotOneLine = errors.New("its value has several lines, a control character or bytes that are not text, so no header can carry it; give the token alone")

// checkValue trims the space around a value, which a server would never see in a header.
func checkValue(value string) (string, error) {
	switch value = strings.Trim(value, " \t\r\n"); {
	case value == "":
		return "", errors.New("its value is empty; give it one, or remove the secret")
	case len(value) > maxValueBytes:
		return "", fmt.Errorf("its value is longer than the limit of %d KiB; give the token alone", maxValueBytes>>10)
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return "", errNotOneLine
	}
	return value, nil
}

// runCommand runs a program outside the sandbox, so nothing that a run could have
// written may choose what it executes: not the directory, nor an entry of PATH.
func (b *Broker) runCommand(words []string) ([]byte, error) {
	searchPath := slices.DeleteFunc(filepath.SplitList(lookup(b.Environ, "PATH")), func(dir string) bool { return !b.isBeyondRuns(dir) })
	program, err := b.findProgram(words[0], searchPath)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, words[1:]...)
	cmd.Dir, cmd.Env = "/", append(slices.Clip(b.Environ), "PATH="+strings.Join(searchPath, ":"), "PWD=/")
	var output boundedBuffer
	cmd.Stdout, cmd.WaitDelay = &output, time.Second // an agent that it starts may keep the pipe
	switch err := cmd.Run(); {
	case len(output) > maxValueBytes:
		return nil, fmt.Errorf("%s printed more than the limit of %d KiB; have it print the token alone", words[0], maxValueBytes>>10)
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s gave no answer in %v; run it yourself to see why", words[0], commandTimeout)
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf("%s failed: %w; run it yourself to see why", words[0], err)
	}
	return output, nil
}

func (b *Broker) findProgram(name string, searchPath []string) (string, error) {
	var candidates []string
	if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
		candidates = []string{filepath.Join(b.Profile.Dirs.Home, rest)}
	} else if strings.Contains(name, "/") {
		candidates = []string{name}
	} else {
		for _, dir := range searchPath {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	for _, path := range candidates {
		if b.isBeyondRuns(path) && !safefile.IsDir(path) && unix.Access(path, unix.X_OK) == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("there is no program %s outside the places that sandboxed commands can write; install it, or give its absolute path", name)
}

// isBeyondRuns reports whether neither this run nor an earlier one could change what is at path.
func (b *Broker) isBeyondRuns(path string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	to, err := b.Paths.Resolve(path)
	return err == nil && !b.Paths.Tainted(to.Path) && !b.Profile.Files.Decide(access.Write, to.Path).Allowed
}

// boundedBuffer fails once it is over the limit, which ends the program that writes to it.
type boundedBuffer []byte

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if *b = append(*b, data...); len(*b) > maxValueBytes {
		return 0, io.ErrShortBuffer
	}
	return len(data), nil
}

// lookup returns the last value of a variable.
func lookup(environ []string, name string) string {
	for _, entry := range slices.Backward(environ) {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value
		}
	}
	return ""
}
