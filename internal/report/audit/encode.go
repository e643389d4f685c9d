package audit

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/text"
)

const (
	// maxDenials and maxField keep one noisy run from flushing the history.
	maxDenials = 100
	maxField   = 4096
	// maxDenialField is smaller, since the run's own record has the command.
	maxDenialField = 512
)

// encode stamps, redacts and shortens records, and returns their lines.
func (a Author) encode(records []Record) (lines []byte, err error) {
	now, pid, redactor := time.Now().UTC().Truncate(time.Millisecond), cmp.Or(a.PID, os.Getpid()), newRedactor(append(os.Environ(), a.Environ...))
	// A run and its denials share one command, which may be long.
	redacted := map[string]string{"": ""}
	denials := 0
	for _, record := range records {
		limit := maxField
		if record.Event == Denial {
			if denials++; denials > maxDenials {
				continue
			}
		}
		if record.Event == Denial || record.Event == Observed {
			limit = maxDenialField
		}
		record.Version, record.Time, record.PID = Version, now, pid
		for _, field := range []*string{&record.Command, &record.Target, &record.Reason, &record.Fix} {
			if _, done := redacted[*field]; !done {
				redacted[*field] = redactor.redact(*field)
			}
			// Cutting first could leave half a secret that is no longer recognised.
			*field = shorten(redacted[*field], limit)
		}
		record.Rule, record.Session, record.Agent = shorten(record.Rule, limit), shorten(record.Session, limit), shorten(record.Agent, limit)
		line, err := text.JSON(record)
		if err != nil {
			return nil, err
		}
		lines = append(lines, line...)
	}
	return lines, nil
}

func shorten(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return fmt.Sprintf("%s... (%d more bytes)", strings.ToValidUTF8(s[:limit], ""), len(s)-limit)
}
