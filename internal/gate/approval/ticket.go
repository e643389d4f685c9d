package approval

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

// A ticket carries the yes given at an agent's prompt to the run. The hook
// issues it along with the answer "ask", and the agent runs the line that holds
// it only after a yes. It is a file in the state directory, so nothing in a
// sandbox can make one. The ticket of a refused line is useless to the agent:
// the hook drops any ticket that it finds in a line.
type ticket struct {
	Expires time.Time `json:"expires"`
}

// ticketLife leaves time for a prompt that waits for the end of a meeting.
const ticketLife = 8 * time.Hour

// ticketPath binds a ticket to its subject: for any other, no such file exists.
func ticketPath(dirs profile.Dirs, id string, subject []string) string {
	return filepath.Join(dirs.State, "tickets", safefile.RecordName(id, safefile.RecordName(subject...)))
}

func issue(dirs profile.Dirs, subject []string) (string, error) {
	id := rand.Text()
	path := ticketPath(dirs, id, subject)
	safefile.PruneRecords(filepath.Dir(path), ticketLife)
	if err := safefile.WriteRecord(path, ticket{Expires: time.Now().Add(ticketLife)}); err != nil {
		return "", fmt.Errorf("cannot record the question: %w", err)
	}
	return id, nil
}

// redeem uses a ticket up. Of two runs with the same ticket, one removes the file.
func redeem(dirs profile.Dirs, id string, subject []string) bool {
	if id == "" {
		return false
	}
	path := ticketPath(dirs, id, subject)
	found, err := safefile.ReadRecord[ticket](path)
	return err == nil && os.Remove(path) == nil && time.Now().Before(found.Expires)
}
