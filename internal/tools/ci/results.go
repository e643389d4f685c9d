package ci

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/sbx-run/sbx/internal/grants/cirunner"
)

// maxSummary is GitHub's limit. It drops a longer summary whole.
const maxSummary = 1 << 20

// results are the files that the step may write and the runner then reads,
// opened before the step could do anything to their names.
type results struct {
	all     []*os.File
	summary *os.File // one of all, or nil
}

func holdResults(r cirunner.Runner) (*results, error) {
	held := &results{}
	if !r.IsGitHub() {
		return held, nil
	}
	for _, variable := range []string{cirunner.OutputFile, cirunner.SummaryFile} {
		for _, path := range r.Paths(variable) {
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK, 0)
			if err != nil {
				held.close()
				return nil, fmt.Errorf("%s: %w; the runner makes this file for each step, so do not set the variable", variable, err)
			}
			if held.all = append(held.all, file); variable == cirunner.SummaryFile {
				held.summary = file
			}
		}
	}
	return held, nil
}

// finish adds table to the summary, if there is room.
func (r *results) finish(table string) error {
	var err error
	for _, file := range r.all {
		err = errors.Join(err, removeImpostor(file))
	}
	if r.summary == nil || table == "" {
		return err
	}
	// The annotations say the same, so a table that cannot be written fails no step.
	if info, statErr := r.summary.Stat(); statErr == nil && info.Size()+int64(len(table)) <= maxSummary {
		_, _ = r.summary.WriteString(table)
	}
	return err
}

// removeImpostor keeps the runner from following a link that the step put in
// place of file, and publishing what it leads to.
func removeImpostor(file *os.File) error {
	opened, err := file.Stat()
	if err != nil {
		return err
	}
	if named, err := os.Stat(file.Name()); err == nil && os.SameFile(opened, named) {
		return nil
	}
	return errors.Join(fmt.Errorf("the step replaced %s, so it was discarded; append to it instead", file.Name()), os.RemoveAll(file.Name()))
}

func (r *results) close() {
	for _, file := range r.all {
		_ = file.Close()
	}
}
