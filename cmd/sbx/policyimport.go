package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/tools/policyimport"
	"github.com/sbx-run/sbx/profile"
)

func newPolicyImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import FILE",
		Short: "Print another tool's settings as an sbx policy",
		Long: `Print the settings of Claude Code, Codex, Cursor, Gemini CLI, VS Code,
sandbox-runtime or fence as an sbx policy. What could not be carried over is
listed on standard error, with lost denies first. A FILE of - is standard input.`,
		Example: `  sbx policy import .vscode/settings.json > .sbx.yaml
  sbx policy import --os mac ~/.srt-settings.json`,
		Args: oneArgument("the settings file, or - for standard input"),
	}
	var flags profile.Flags
	addWorkspaceFlag(cmd, &flags)
	format := cmd.Flags().String("from", "", "the `TOOL`: "+policyimport.Formats+" (default: by the content)")
	all := cmd.Flags().Bool("all", false, "list every entry that was left out, not only the first of each kind")
	system := cmd.Flags().String("os", runtime.GOOS, "take the settings for this `SYSTEM`: linux or mac")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, files, err := importOptions(flags, args[0], *system)
		if err != nil {
			return err
		}
		options.Format, options.Files, options.AllNotes = policyimport.Format(*format), files, *all
		content, err := readSettingsToImport(files, cmd.InOrStdin(), args[0])
		if err != nil {
			return fmt.Errorf("cannot read the settings: %w", err)
		}
		result, err := policyimport.Import(content, options)
		if err != nil {
			return err
		}
		policy, err := result.Document.YAML()
		if err != nil {
			return err
		}
		sayEach(result.Notes)
		_, err = cmd.OutOrStdout().Write(policy)
		return err
	}
	return cmd
}

func importOptions(flags profile.Flags, file, system string) (policyimport.Options, *safefile.Resolver, error) {
	switch system {
	case "mac", "macos":
		system = "darwin"
	case "linux", "darwin":
	default:
		return policyimport.Options{}, nil, fmt.Errorf("--os: %q is not known; use linux or mac", system)
	}
	workspace, dirs, err := profile.Locate(profile.Options{Flags: flags})
	distrusted := []string{workspace, dirs.Cache}
	if errors.Is(err, profile.ErrNoWorkspace) { // nothing gets granted, so any directory will do
		workspace, dirs, err = profile.Locate(profile.Options{Flags: profile.Flags{Workspace: "."}})
		distrusted = []string{dirs.Cache}
	}
	if err != nil {
		return policyimport.Options{}, nil, err
	}
	path, err := filepath.Abs(file)
	options := policyimport.Options{Path: path, GOOS: system, Home: dirs.Home, Workspace: workspace}
	return options, safefile.NewResolver(dirs.State, distrusted...), err
}

// readSettingsToImport reads just enough to know that a file is too large.
func readSettingsToImport(files *safefile.Resolver, input io.Reader, path string) ([]byte, error) {
	if path != "-" {
		return files.ReadNamed(path, policyimport.MaxFileSize+1)
	}
	return io.ReadAll(io.LimitReader(input, policyimport.MaxFileSize+1))
}
