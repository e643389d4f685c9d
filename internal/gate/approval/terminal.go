package approval

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/sbx-run/sbx/internal/base/text"
)

// terminal is the controlling terminal. The standard streams belong to the
// command: an answer piped into them approves nothing.
type terminal struct {
	file *os.File
}

func openTerminal(caller Caller) (terminal, error) {
	if caller.Agent != "" {
		return terminal{}, errors.New("it was not approved at the agent's prompt")
	}
	file, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return terminal{}, errors.New("there is no terminal to ask on")
	}
	return terminal{file}, nil
}

func (t terminal) close() { _ = t.file.Close() }

func (t terminal) say(line string) { _, _ = fmt.Fprintln(t.file, "sbx:", text.Escape(line)) }

func (t terminal) show(label, value string) { t.say(fmt.Sprintf("  %-10s %s", label+":", value)) }

// ask returns the answer in lower case, or "" at the end of input. It reads
// byte by byte, so that what is typed after the answer is left for the command.
func (t terminal) ask(question string) string {
	if _, err := fmt.Fprint(t.file, "sbx: ", question, " "); err != nil {
		return ""
	}
	var answer []byte
	for {
		var typed [1]byte
		if _, err := t.file.Read(typed[:]); err != nil {
			_, _ = fmt.Fprintln(t.file)
			return ""
		}
		if typed[0] == '\n' || typed[0] == '\r' {
			return strings.ToLower(strings.TrimSpace(string(answer)))
		}
		answer = append(answer, typed[0])
	}
}
