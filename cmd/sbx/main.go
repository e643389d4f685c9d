// Command sbx runs a command in a sandbox.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx"
	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/run"
)

// exitStatus is an error that ends sbx with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func main() {
	sbx.Init()
	args, err := agent.Arguments(os.Args[1:])
	if err != nil {
		say(err.Error())
		os.Exit(run.StatusRefused)
	}
	args = asShell(args)
	if len(args) == 1 && args[0] == "--version" {
		args = []string{"version"}
	}
	root := newRootCommand(args)
	root.SetArgs(args)
	err = root.Execute()
	if err == nil {
		return
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		os.Exit(int(status))
	}
	for line := range strings.Lines(errorText(err, args)) {
		say(strings.TrimSuffix(line, "\n"))
	}
	if os.Getenv("CODEX_SANDBOX")+os.Getenv("CODEX_SANDBOX_NETWORK_DISABLED") != "" {
		say(`this is inside Codex's own sandbox, where sbx cannot start; set sandbox_mode = "danger-full-access" in Codex's config.toml`)
	}
	os.Exit(run.StatusRefused)
}

// errorText gives cobra's message about an unknown command a next step, on one line.
func errorText(err error, args []string) string {
	message := err.Error()
	if before, names, found := strings.Cut(message, "\n\nDid you mean this?\n\t"); found {
		return before + "; did you mean: " + strings.ReplaceAll(names, "\n\t", ", ")
	}
	if len(args) > 0 && message == fmt.Sprintf(`unknown command %q for "sbx"`, args[0]) {
		return message + "; to run it in the sandbox, use sbx exec -- " + text.ShellJoin(args)
	}
	return message
}

// newRootCommand returns a command that can run these arguments.
func newRootCommand(args []string) *cobra.Command {
	root := &cobra.Command{
		Use:   "sbx",
		Short: "Run a command in a sandbox",
		Long: `sbx runs a command so that it can write only the project, cannot read your home
directory, and reaches only the hosts that you allow.`,
		Example: `  sbx exec -- make test
  sbx exec --allow-domain packages.example.com -- npm ci
  sbx learn -- ./build.sh
  sbx doctor`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; \"%s --help\" lists the flags", err, cmd.CommandPath())
	})
	var name string
	if len(args) > 0 {
		name = args[0]
	}
	root.AddCommand(commandsUpTo(name)...)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.Example = `  source <(sbx completion bash)
  sbx completion fish > ~/.config/fish/completions/sbx.fish`
	}
	return root
}

// say writes one line of sbx's own to standard error.
func say(line string) { sayTo(os.Stderr, line) }

func sayTo(out io.Writer, line string) {
	// GitHub's runner takes ##[ anywhere in a line for the start of a command.
	_, _ = fmt.Fprintln(out, "sbx:", strings.ReplaceAll(text.Escape(line), "##[", `##\x5b`))
}
