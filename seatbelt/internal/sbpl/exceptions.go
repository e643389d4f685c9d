package sbpl

import (
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// This file has what a program may do although the policy's file rules say no.
// Each exception applies only where the baseline closes a path, so a written deny holds.

const sharedTemp = "/private/tmp"

func closedByBaseline(rules *access.Rules, op access.Op, path string) bool {
	verdict := rules.Decide(op, path)
	return !verdict.Allowed && verdict.Rule.Class == access.Baseline
}

// listings lets the command see the names in a few closed directories.
func (w *writer) listings(p *profile.Profile, rules *access.Rules) {
	if closedByBaseline(rules, access.Read, "/dev") {
		w.comment("ttyname finds a terminal's name by listing /dev.")
		w.rule(true, "file-read-data", w.literals("/dev"))
	}
	if !p.MacOS.ListParents {
		return
	}
	var parents []string
	for at := access.Parent(canonical(p.Workspace)); at != ""; at = access.Parent(at) {
		if closedByBaseline(rules, access.Read, at) {
			parents = append(parents, at)
		}
	}
	w.comment("macos.listParents: the directories above the workspace, and nothing in them.")
	w.rule(true, "file-read-data", w.literals(sortedSet(parents)...))
}

// SharesHereDocuments reports whether a run of p keeps bash's here-documents in /tmp.
//
// Apple's bash, which is also its sh, ignores TMPDIR for them. It takes the first
// of /var/tmp, /tmp and the working directory that it may write to. Where the last
// is not writable either, it gets /tmp: shells outside any sandbox use /var/tmp,
// so their here-documents stay out of reach.
func SharesHereDocuments(p *profile.Profile) bool {
	return sharesHereDocuments(p, Rules(p, Run{TempDir: sharedTemp + "/sbx"}))
}

func sharesHereDocuments(p *profile.Profile, rules *access.Rules) bool {
	return p.Dir != "" && !rules.Decide(access.Write, canonical(p.Dir)).Allowed && closedByBaseline(rules, access.Write, sharedTemp)
}

func (w *writer) hereDocuments(p *profile.Profile, rules *access.Rules) {
	if !sharesHereDocuments(p, rules) {
		return
	}
	w.comment("Here-documents of Apple's bash, which first asks whether the directory is writable.")
	w.rule(true, "file-write-data", w.literals(sharedTemp))
	w.rule(true, "file-read* file-write*", fixed(`(require-all (regex #"^`+sharedTemp+`/sh-thd-[0-9]+$") (vnode-type REGULAR-FILE))`))
}
