package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/report/audit"
	"github.com/sbx-run/sbx/internal/report/denial"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/tools/allow"
	"github.com/sbx-run/sbx/profile"
)

func newAllowCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "allow [domain|read|write|port|socket|env|address VALUE...]",
		Short: "Grant something for this workspace from now on",
		Long: `Grant something for this workspace from now on. The grant is yours alone, and is
kept outside the workspace; --project writes it to .sbx.yaml instead. With no
argument, choose from what was recently denied here.

Running commands gain and lose a domain within a second. Other grants apply to
the commands that start afterwards. Locks and denies still hold.`,
		Example: `  sbx allow
  sbx allow domain packages.example.com
  sbx allow --project read ~/.config/tool
  sbx allow --list
  sbx allow --remove domain packages.example.com`,
		ValidArgs: allow.Kinds(),
	}
	var flags profile.Flags
	var change allow.Change
	addWorkspaceFlag(cmd, &flags)
	cmd.Flags().BoolVar(&change.Project, "project", false, "use the workspace's .sbx.yaml, which others share")
	cmd.Flags().BoolVar(&change.Remove, "remove", false, "take the grant back")
	list := cmd.Flags().Bool("list", false, "show the grants")
	asJSON := cmd.Flags().Bool("json", false, "with --list, print JSON")
	since := cmd.Flags().String("since", "24h", "choose from the denials since `WHEN`, such as 90m or 7d")
	cmd.MarkFlagsMutuallyExclusive("list", "remove")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if run.Inside() {
			return allow.RequirePerson(false)
		}
		at, err := allowPlace(flags)
		out := cmd.OutOrStdout()
		switch {
		case err != nil:
			return err
		case *list && len(args) == 0:
			return listGrants(out, at, change.Project, *asJSON)
		case *list, *asJSON:
			return errors.New("--list takes no argument, and --json needs --list")
		case len(args) == 0 && !change.Remove:
			change.Grants, err = chooseGrants(out, at, *since)
		case len(args) < 2:
			return errors.New(`give a kind and a value, as in "domain packages.example.com"; sbx allow --list shows what is granted`)
		default:
			change.Grants, err = parseGrants(at, args[0], args[1:])
		}
		if err != nil || len(change.Grants) == 0 {
			return err
		}
		return applyGrants(out, at, change)
	}
	return cmd
}

func allowPlace(flags profile.Flags) (at allow.Place, err error) {
	if at.Workspace, at.Dirs, err = profile.Locate(profile.Options{Flags: flags}); err != nil {
		return at, err
	}
	at.Dir, err = unix.Getwd() // os.Getwd would keep the links in $PWD
	return at, err
}

func parseGrants(at allow.Place, kind string, values []string) (grants []allow.Grant, err error) {
	for _, value := range values {
		grant, err := at.Parse(kind, value)
		if err != nil {
			return nil, err
		}
		grants = append(grants, grant)
	}
	return grants, nil
}

func applyGrants(out io.Writer, at allow.Place, change allow.Change) error {
	if !change.Remove {
		if err := allow.RequirePerson(isTerminal(os.Stdin)); err != nil {
			return err
		}
		warnings, err := at.Check(change.Grants)
		if err != nil {
			return err
		}
		for _, warning := range warnings {
			say("warning: " + warning)
		}
	}
	outcome, err := at.Apply(change)
	if err != nil {
		return err
	}
	where, list := "for "+denial.Abbreviate(at.Workspace, at.Dirs.Home), "sbx allow --list"
	if change.Project {
		where, list = "in "+profile.FileName, list+" --project"
	}
	for _, grant := range change.Grants {
		switch changed := slices.Contains(outcome.Changed, grant); {
		case change.Remove && !changed:
			err = errors.Join(err, fmt.Errorf("%s is not granted %s; %q shows what is, and \"sbx policy show\" every layer", grant, where, list))
		case change.Remove:
			fmt.Fprintln(out, text.Escape(fmt.Sprintf("Removed %s %s. %s", grant, where, effectOf(grant, "lose"))))
		case outcome.Untrusted:
			fmt.Fprintln(out, text.Escape(fmt.Sprintf("Listed %s %s.", grant, where)))
		case changed:
			fmt.Fprintln(out, text.Escape(fmt.Sprintf("Allowed %s %s. %s", grant, where, effectOf(grant, "gain"))))
		default:
			fmt.Fprintln(out, text.Escape(fmt.Sprintf("Already allowed: %s %s.", grant, where)))
		}
	}
	if outcome.Untrusted && !change.Remove {
		say(profile.FileName + ` was not trusted and still is not, so its grants do not apply; review it, then run "sbx trust"`)
	}
	return err
}

func effectOf(grant allow.Grant, verb string) string {
	if grant.IsLive() {
		return "Running commands " + verb + " it within a second."
	}
	return "A running command needs a restart to " + verb + " it."
}

func listGrants(out io.Writer, at allow.Place, project, asJSON bool) error {
	grants, err := at.List(project)
	if err != nil {
		return err
	}
	if asJSON {
		type entry struct {
			Kind  string `json:"kind"`
			Value string `json:"value"`
		}
		entries := []entry{}
		for _, grant := range grants {
			entries = append(entries, entry{grant.Kind(), grant.Value})
		}
		return writeIndentedJSON(out, struct {
			Version   int     `json:"version"`
			Workspace string  `json:"workspace"`
			Grants    []entry `json:"grants"`
		}{1, at.Workspace, entries})
	}
	if len(grants) == 0 {
		say("no grants for " + at.Workspace)
	}
	for _, grant := range grants {
		fmt.Fprintln(out, text.Escape(grant.String()))
	}
	return nil
}

// chooseGrants lists recent denials, and asks which to lift if there is a terminal.
func chooseGrants(out io.Writer, at allow.Place, since string) ([]allow.Grant, error) {
	from, err := audit.ParseSince(since, time.Now())
	if err != nil {
		return nil, fmt.Errorf("--since: %w", err)
	}
	choices, more, closed, err := at.Recent(from)
	if err != nil {
		return nil, err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, choice := range choices {
		latest := choice.Latest
		by := fmt.Sprintf("%.60s", latest.Command)
		if latest.Agent != "" {
			by = latest.Agent + ": " + by
		}
		fmt.Fprintf(table, "%2d\tsbx allow %s\t%v ago\t%s\n", i+1, text.Escape(choice.Grant.String()), time.Since(latest.Time).Round(time.Second), text.Escape(by))
	}
	if err := table.Flush(); err != nil {
		return nil, err
	}
	if more > 0 {
		say(fmt.Sprintf(`and %d earlier ones; "sbx learn --from-log" proposes them all`, more))
	}
	if closed > 0 {
		say(fmt.Sprintf(`denials for which sbx suggests no grant, or only with a warning: %d; "sbx log --event denial" shows them, and "sbx policy why" what would lift one`, closed))
	}
	if len(choices) == 0 {
		say("no denial to lift in " + at.Workspace + " since " + since)
		return nil, nil
	}
	if !isTerminal(os.Stdin) || allow.RequirePerson(true) != nil {
		return nil, nil
	}
	discardInput()
	fmt.Fprint(os.Stderr, "Allow which? Give numbers, such as 1 3-5, or none: ")
	answer, err := bufio.NewReader(os.Stdin).ReadString('\n')
	if err != nil || answer == "none\n" {
		return nil, nil
	}
	return allow.Pick(choices, answer)
}
