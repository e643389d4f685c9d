package profile

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

// maxBatchBytes bounds the one body that a rule reads. Git LFS asks for 100
// objects at a time, in about 10 KiB.
const maxBatchBytes = 1 << 20

// readOnlyPatterns are the requests whose method does not tell whether they write.
var readOnlyPatterns = sync.OnceValue(func() (known struct {
	reads          []requestPattern
	push, lfsBatch requestPattern
},
) {
	parse := func(text string) requestPattern {
		pattern, _ := parseRequestPattern(text)
		return pattern
	}
	known.reads = []requestPattern{
		parse("POST /**/git-upload-pack"),
		parse("POST /**/-/npm/v1/security/advisories/bulk"),
		parse("POST /**/-/npm/v1/security/audits/quick"),
		parse("POST /**/-/npm/v1/security/audits"),
	}
	known.push, known.lfsBatch = parse("* /**/git-receive-pack"), parse("POST /**/info/lfs/objects/batch")
	return known
})

// onlyReads is the meaning of [ReadOnly].
func (r Request) onlyReads(path pathReadings) bool {
	known := readOnlyPatterns()
	// Refusing git's first request makes a push fail before it packs anything.
	for name, value := range queryParameters(r.Query) {
		if name == "service" && value == "git-receive-pack" {
			return false
		}
	}
	switch {
	case r.Upgrade != "", known.push.mayMatch(r.Method, path):
		return false
	case slices.Contains([]string{"GET", "HEAD", "OPTIONS"}, r.Method):
		return r.Body == nil
	case r.Query != "":
		return false // many servers let a parameter choose the action
	case known.lfsBatch.surelyMatches(r.Method, path):
		return r.asksForDownload()
	}
	return slices.ContainsFunc(known.reads, func(read requestPattern) bool { return read.surelyMatches(r.Method, path) })
}

// asksForDownload reads a Git LFS batch request. One for an upload has the same
// path, and is answered with credentials for the storage host.
func (r Request) asksForDownload() bool {
	if r.Body == nil {
		return false
	}
	body, whole := r.Body(maxBatchBytes)
	if !whole || !json.Valid(body) {
		return false
	}
	// A server that is told to read it as a form would find other fields at these marks.
	if types := r.Header["Content-Type"]; bytes.ContainsAny(body, "&=") && (len(types) != 1 || !strings.HasPrefix(types[0], "application/vnd.git-lfs+json")) {
		return false
	}
	// Readers of JSON differ on a repeated key and on letter case, so every spelling counts.
	fields := json.NewDecoder(bytes.NewReader(body))
	if opening, _ := fields.Token(); opening != json.Delim('{') {
		return false
	}
	download := false
	for fields.More() {
		key, _ := fields.Token()
		var value json.RawMessage
		if err := fields.Decode(&value); err != nil {
			return false
		}
		if name, _ := key.(string); strings.EqualFold(name, "operation") {
			if string(value) != `"download"` {
				return false
			}
			download = download || name == "operation"
		}
	}
	return download
}
