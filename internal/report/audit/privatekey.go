package audit

import "strings"

const (
	// keyLine is a length that each full line of an armoured key exceeds.
	keyLine = 40
	// keyGaps may stand between the lines of a key, however a shell line spells them.
	keyGaps = " \t\r\n'\"\\"
)

// redactPrivateKeys masks the Base64 text that follows a private key's marker,
// and nothing else: a marker must not hide the commands after it, END line or not.
func redactPrivateKeys(s string) string {
	const marker = "PRIVATE KEY"
	pieces := strings.Split(s, marker)
	for i := 1; i < len(pieces); i++ {
		body, found := strings.CutPrefix(strings.TrimPrefix(pieces[i], " BLOCK"), "-----")
		if found && !isEndLine(pieces[i-1]) {
			pieces[i] = strings.TrimSuffix(pieces[i], body) + redactKeyBody(body)
		}
	}
	return strings.Join(pieces, marker)
}

func isEndLine(beforeMarker string) bool {
	dashes := strings.LastIndex(beforeMarker, "-----")
	return dashes >= 0 && strings.HasPrefix(beforeMarker[dashes:], "-----END ")
}

// redactKeyBody masks full lines wherever they are, since headers or "echo" may
// come between them, and a shorter piece only next to the marker or to key text.
func redactKeyBody(s string) string {
	var out strings.Builder
	inKey := false
	for first := true; s != ""; first = false {
		gap, run, rest := nextBase64(s)
		adjacent := (first || inKey) && skipKeyGaps(gap) == ""
		mixed := run != "" && run[1:] != strings.ToLower(run[1:])
		last := inKey && strings.HasPrefix(skipKeyGaps(rest), "-----END ")
		isKey := mixed && len(run) >= keyLine || adjacent && (mixed || last)
		switch {
		case !isKey:
			out.WriteString(gap + run)
		case !inKey || !adjacent:
			out.WriteString(gap + mask)
		}
		inKey, s = isKey, rest
	}
	return out.String()
}

func skipKeyGaps(s string) string {
	for s != "" && strings.IndexByte(keyGaps, s[0]) >= 0 {
		s = s[gapWidth(s):]
	}
	return s
}

// gapWidth counts an escaped line break as one character.
func gapWidth(s string) int {
	if strings.HasPrefix(s, `\n`) || strings.HasPrefix(s, `\r`) {
		return 2
	}
	return 1
}

func nextBase64(s string) (gap, run, rest string) {
	start := 0
	for start < len(s) && !isBase64(s[start]) {
		start += gapWidth(s[start:])
	}
	end := start
	for end < len(s) && isBase64(s[end]) {
		end++
	}
	return s[:start], s[start:end], s[end:]
}

func isBase64(c byte) bool {
	return c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '+' || c == '/' || c == '='
}
