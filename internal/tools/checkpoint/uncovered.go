package checkpoint

import (
	"fmt"
	"slices"
	"strings"
)

// IgnoredChange is a path that changed although the checkpoint holds no copy of
// it. A directory, whose path ends in a slash, stands for all that is in it.
type IgnoredChange struct {
	Path string `json:"path"`
	// Status is added, deleted or modified.
	Status string `json:"status"`
}

const (
	maxIgnoredFindings = 20
	maxNamesInNote     = 5
)

// reportUncovered adds what happened where the snapshots do not look. No rule
// can hide a change altogether, whoever wrote it and whenever.
func (w *Workspace) reportUncovered(report *Report, r *record, all history, sc *scope, end ending) error {
	before, err := w.store.getInventory(r.InventoryBefore)
	if before == nil {
		return err
	}
	after, err := w.store.getInventory(end.inventory)
	if end.omitted != nil { // the snapshot was taken just now
		after = w.surveyAfter(r, sc, before, end.snapshot)
	}
	if after == nil {
		return err
	}
	var findings []Finding
	var partial []string
	named := func(finding Finding) bool {
		if len(findings) == maxIgnoredFindings {
			return false
		}
		findings = append(findings, finding)
		return true
	}
	unnamed := 0
	for _, path := range pathsOf(before, after) {
		old, _ := before.area(path)
		now, remains := after.area(path)
		a, status := now, "modified"
		switch {
		case !remains:
			a, status = old, "deleted"
		case len(old.Items) == 0:
			status = "added"
		}
		// The snapshots themselves show a repository or a large file come and go.
		if a.Why == outside || status != "modified" && (a.Why == nestedRepository || a.Why == notCopied) || a.Why == notCopied && !a.Items[0].IsDir {
			continue
		}
		if now.Partial && now.Why != ignoredOpenly {
			partial = append(partial, now.shownPath())
		}
		if slices.Equal(old.Items, now.Items) {
			continue
		}
		report.Ignored = append(report.Ignored, IgnoredChange{a.shownPath(), status})
		if finding, worthIt := a.finding(status); !worthIt || !named(finding) {
			unnamed++
		}
	}
	dropped, previous := w.noLongerCovered(r, all, before)
	for _, path := range dropped[:min(len(dropped), maxIgnoredFindings)] {
		findings = append(findings, Finding{"ignore", path, fmt.Sprintf("covered by checkpoint %d, and ignored since", previous)})
	}
	report.Review = append(report.Review, findings...)

	if more := len(dropped) - maxIgnoredFindings; more > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("%s more that checkpoint %d covered are ignored now.", plural(more, "path"), previous))
	}
	if unnamed > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("%s changed too; sbx changes %d --ignored lists them.", plural(unnamed, "ignored path"), r.id))
	}
	if len(partial) > 0 {
		report.Notes = append(report.Notes, "Not covered, and too large to watch in full: "+someOf(partial)+".")
	}
	if omitted := max(before.Omitted, after.Omitted); omitted > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("There are too many ignored paths to watch: %d were not looked at.", omitted))
	}
	return nil
}

func pathsOf(inventories ...*inventory) (paths []string) {
	for _, v := range inventories {
		for _, a := range v.Areas {
			paths = append(paths, a.Path.value)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func someOf(names []string) string {
	if more := len(names) - maxNamesInNote; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamesInNote], ", "), more)
	}
	return strings.Join(names, ", ")
}

func (a area) shownPath() string {
	if a.Items[0].IsDir {
		return a.Path.value + "/"
	}
	return a.Path.value
}

// finding passes over what any build does: adding what the project openly
// ignores, and writing in such directories.
func (a area) finding(status string) (finding Finding, worthIt bool) {
	verb := strings.Replace(status, "modified", "changed", 1)
	switch a.Why {
	case excludeFile:
		return Finding{"ignore", a.shownPath(), "ignore rules, which later checkpoints follow, " + verb}, true
	case nestedRepository:
		return Finding{"repository", a.Path.value, "nested repository " + verb}, true
	case notCopied:
		return Finding{"unsaved", a.shownPath(), "too deep or unreadable, and " + verb}, true
	case ignoredPrivately:
		return Finding{"ignored", a.shownPath(), verb + ", and ignored by a rule that git does not track"}, true
	}
	return Finding{"ignored", a.shownPath(), "ignored path " + verb}, status == "deleted" || status == "modified" && !a.Items[0].IsDir
}

// noLongerCovered returns what the previous checkpoint covered and r leaves out,
// whatever the cause: a new rule, a file that was untracked, a nested repository.
func (w *Workspace) noLongerCovered(r *record, all history, before *inventory) (paths []string, previous int) {
	earlier := all.previousRun(r)
	if earlier == nil {
		return nil, 0
	}
	covered := earlier.Before
	if earlier.After.isDir() {
		covered = earlier.After
	}
	for _, a := range before.Areas {
		if a.Why == ignoredOpenly || a.Why == ignoredPrivately {
			// Damage to the other checkpoint is for its own report to tell.
			if n, err := w.store.lookUp(covered, a.Path.value); err == nil && n.kind != absent {
				paths = append(paths, a.shownPath())
			}
		}
	}
	return paths, earlier.id
}
