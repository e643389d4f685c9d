package profile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// explainSyntax turns the YAML library's error into a line and a cause with a
// remedy. The library's own words rarely name the mistake, and it gives no line
// for an unknown alias or for the first line.
func explainSyntax(text []byte, err error) (line int, cause string) {
	cause = strings.TrimPrefix(err.Error(), "yaml: ")
	line = 1
	if rest, ok := strings.CutPrefix(cause, "line "); ok {
		number, rest, _ := strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
		cause = rest
	}
	quoted := regexp.MustCompile(`"[^"]*"|'[^']*'|(^|\s)#.*`)
	star := regexp.MustCompile(`(?:^\s*-\s|[\[,]|:\s)\s*(\*[^\s,\]}]*)`)
	anchors := map[string]bool{}
	for _, anchor := range regexp.MustCompile(`&[\w-]+`).FindAll(text, maxSettings) {
		anchors[string(anchor[1:])] = true
	}
	number := 0
	for content := range strings.Lines(string(text)) {
		number++
		if indent := content[:len(content)-len(strings.TrimLeft(content, " \t"))]; number >= line && number <= line+1 && strings.Contains(indent, "\t") {
			return number, "the line is indented with a tab, which YAML forbids; use spaces"
		}
		if cause := pastingMistake(quoted.ReplaceAllString(content, "")); cause != "" {
			return number, cause
		}
		if !strings.Contains(content, "*") {
			continue
		}
		for _, match := range star.FindAllStringSubmatch(quoted.ReplaceAllString(content, ""), maxAliases) {
			if value := match[1]; !anchors[value[1:]] {
				return number, fmt.Sprintf("YAML reads an unquoted * as an alias; write %q in quotes", value)
			}
		}
	}
	return line, "not valid YAML: " + cause + "; check the indentation, brackets and quotes from this line on"
}

// pastingMistake recognises what comes along when a policy is copied from a web
// page or from another tool's settings. line has no strings or comments left.
func pastingMistake(line string) string {
	switch line = strings.Trim(line, " \t\n"); {
	case strings.HasPrefix(line, "```"):
		return "this is a Markdown code fence; remove the line"
	case strings.HasPrefix(line, "//"), strings.HasPrefix(line, "/* "):
		return "comments start with #; change or remove this one"
	case strings.Contains(line, "\u00a0"):
		return "the line holds a no-break space, which YAML takes for text; type its spaces again"
	default:
		return ""
	}
}

// plainJSON respells the few things that JSON allows and the YAML library does
// not: tabs between values, and characters escaped as surrogate pairs. Lines
// keep their numbers. Text that is not JSON is returned as it is.
func plainJSON(text []byte) []byte {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) || !json.Valid(text) {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\t':
			out = append(out, ' ')
		case '"':
			start := i
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
			var value string
			if json.Unmarshal(text[start:i+1], &value) != nil {
				return text
			}
			out = strconv.AppendQuote(out, value)
		default:
			out = append(out, text[i])
		}
	}
	return out
}
