package audit

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

const (
	// maxDenials and maxField keep one noisy run from flushing the history.
	maxDenials = 100
	maxField   = 4096
	// maxDenialField is smaller, since the run's own record has the command.
	maxDenialField = 512
)

// encode stamps, redacts and shortens records, and returns their lines.
func encode(records []Record) []byte {
	lines := make([]byte, 0, 512)
	now, pid, redactor := time.Now().UTC().Truncate(time.Millisecond), os.Getpid(), newRedactor(os.Environ())
	// A run and its denials share one command, which may be long.
	redacted := map[string]string{"": ""}
	denials := 0
	for _, record := range records {
		limit := maxField
		if record.Event == Denial {
			if denials++; denials > maxDenials {
				continue
			}
			limit = maxDenialField
		}
		record.Version, record.Time, record.PID = Version, now, pid
		for _, field := range []*string{&record.Command, &record.Target, &record.Reason} {
			if _, done := redacted[*field]; !done {
				redacted[*field] = redactor.redact(*field)
			}
			// Cutting first could leave half a secret that is no longer recognised.
			*field = shorten(redacted[*field], limit)
		}
		record.Rule, record.Session, record.Agent = shorten(record.Rule, limit), shorten(record.Session, limit), shorten(record.Agent, limit)
		lines = record.appendLine(lines)
	}
	return lines
}

func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return fmt.Sprintf("%s... (%d more bytes)", strings.ToValidUTF8(s[:limit], ""), len(s)-limit)
}

// appendLine follows Record's JSON tags by hand. Every run writes a record, and
// encoding/json would first have to build its encoders by reflection.
func (r *Record) appendLine(line []byte) []byte {
	number := func(key string, value int) { line = strconv.AppendInt(append(line, key...), int64(value), 10) }
	optional := func(key, value string) {
		if value != "" {
			line = appendString(append(line, key...), value)
		}
	}
	number(`{"version":`, r.Version)
	line = r.Time.AppendFormat(append(line, `,"time":"`...), time.RFC3339Nano)
	line = appendString(append(line, `","event":`...), string(r.Event))
	number(`,"pid":`, r.PID)
	optional(`,"command":`, r.Command)
	optional(`,"workspace":`, r.Workspace)
	optional(`,"agent":`, r.Agent)
	optional(`,"session":`, r.Session)
	if r.ExitCode != nil {
		number(`,"exitCode":`, *r.ExitCode)
	}
	optional(`,"kind":`, r.Kind)
	optional(`,"target":`, r.Target)
	optional(`,"rule":`, r.Rule)
	if r.Count != 0 {
		number(`,"count":`, r.Count)
	}
	optional(`,"decision":`, string(r.Decision))
	optional(`,"by":`, r.By)
	optional(`,"reason":`, r.Reason)
	return append(line, "}\n"...)
}

func appendString(line []byte, s string) []byte {
	const special, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	line = append(line, '"')
	for i, r := range s {
		invalid := r == utf8.RuneError && !strings.HasPrefix(s[i:], "\ufffd")
		switch at := strings.IndexByte(special, s[i]); {
		case at >= 0:
			line = append(line, '\\', letters[at])
		case r < ' ' || r == '\u2028' || r == '\u2029' || invalid:
			line = fmt.Appendf(line, `\u%04x`, r)
		default:
			line = utf8.AppendRune(line, r)
		}
	}
	return append(line, '"')
}
