package profile

import (
	"fmt"
	"strings"
)

// suggestKey returns the remedy for an unknown key that was written in section.
func suggestKey(section, name string) string {
	nearest := nearestKey(section, name)
	switch in, last := Key(nearest).Split(); {
	case nearest == "":
		return "\"sbx policy schema\" lists the keys"
	case in == section:
		return fmt.Sprintf("did you mean %q?", last)
	case in == "":
		return fmt.Sprintf("did you mean %q, at the top level?", last)
	default:
		return fmt.Sprintf("did you mean %q, indented under %q?", last, in+":")
	}
}

// nearestKey returns the key or section that was most likely meant by name
// when it was written in section, or "" if none comes close.
func nearestKey(section, name string) string {
	name = strings.ToLower(name)
	// An edit scores 2 and another section 1. About one edit in three letters is close.
	best, bestScore := "", 2*(len(name)/3+2)
	consider := func(candidate, spelling, in string) {
		if len(name) > 2*len(spelling)+2 {
			return // too long to be close, and slow to compare
		}
		score := 2 * editDistance(name, strings.ToLower(spelling))
		if in != section {
			score++
		}
		if score < bestScore {
			best, bestScore = candidate, score
		}
	}
	for _, info := range keys {
		in, last := info.Key.Split()
		consider(string(info.Key), last, in)
		if in != "" {
			consider(string(info.Key), string(info.Key), "")
			consider(in, in, "")
		}
	}
	return best
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
