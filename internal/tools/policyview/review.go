package policyview

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/profile"
)

// WriteReview lists what trusting a file would put into effect, for the person
// who decides. No value is hidden: a file could otherwise hide one by its name.
func WriteReview(w io.Writer, title string, document *profile.Document) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	shown := 0
	for _, s := range document.Settings {
		if !needsTrust(s) {
			continue
		}
		if shown++; shown == 1 {
			fmt.Fprintln(table, title, "asks for:")
		}
		value := s.Text()
		if s.Key == profile.KeyEnvSet {
			value = s.Name + "=" + s.Value
		}
		fmt.Fprintf(table, "  %s\t%s\n", s.Key, text.Escape(value))
	}
	if shown == 0 {
		fmt.Fprintln(table, title, "only tightens the policy.")
	}
	return table.Flush()
}

// needsTrust counts every scalar, since even a default value can widen what the
// user's own policy says.
func needsTrust(s profile.Setting) bool {
	for _, info := range profile.Keys() {
		if info.Key == s.Key && info.Shape == profile.Scalar {
			return s.Key != profile.KeyVersion && (len(info.Choices) == 0 || s.Value != info.Choices[0])
		}
	}
	// An ask rule widens a policy that blocks by default.
	return s.Widens() || s.Key == profile.KeyCommandAsk || s.Key == profile.KeyProbes && s.Name == "run"
}
