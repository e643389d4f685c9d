package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/sbx-run/sbx/internal/base/text"
	"github.com/sbx-run/sbx/internal/grants/toolchain"
	"github.com/sbx-run/sbx/profile"
)

func newCacheCommand() *cobra.Command {
	cmd := newCacheShowCommand()
	cmd.Use, cmd.Short = "cache", "Show and prune the caches kept for each workspace"
	cmd.Example = "  sbx cache\n  sbx cache prune\n  sbx cache prune --workspace ."
	cmd.AddCommand(newCacheShowCommand(), newCachePruneCommand())
	return cmd
}

func newCacheShowCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "show",
		Short:   "List each workspace's cache, with its size and last use",
		Example: "  sbx cache show\n  sbx cache show --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			caches, err := listCaches()
			if err != nil {
				return err
			}
			if asJSON {
				return writeJSONLine(cmd.OutOrStdout(), caches)
			}
			return printCaches(cmd.OutOrStdout(), caches)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func newCachePruneCommand() *cobra.Command {
	var selection toolchain.Selection
	var days uint16
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "prune",
		Short: "Delete the caches of workspaces that are gone or unused",
		Long: `Delete the caches of workspaces that no longer exist or have not been used for
a while. The cache of a running command is kept.`,
		Example: "  sbx cache prune\n  sbx cache prune --days 7 --dry-run\n  sbx cache prune --workspace .\n  sbx cache prune --all",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			caches, err := listCaches()
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("workspace") && selection.Workspace == "" {
				return errors.New("--workspace is empty; name a directory")
			}
			selection.UnusedSince = time.Now().AddDate(0, 0, -int(days))
			return pruneCaches(cmd.OutOrStdout(), selection.Pick(caches), dryRun)
		},
	}
	cmd.Flags().BoolVar(&selection.All, "all", false, "delete every cache")
	cmd.Flags().StringVar(&selection.Workspace, "workspace", "", "delete the cache of the workspace at `DIR`")
	cmd.Flags().Uint16Var(&days, "days", 30, "delete caches unused for `N` days")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only say what would be deleted")
	cmd.MarkFlagsMutuallyExclusive("all", "workspace", "days")
	return cmd
}

func listCaches() ([]toolchain.CacheInfo, error) {
	dirs, err := profile.UserDirs(os.Environ())
	if err != nil {
		return nil, err
	}
	return toolchain.Caches(dirs.Cache)
}

func printCaches(out io.Writer, caches []toolchain.CacheInfo) error {
	if len(caches) == 0 {
		_, err := fmt.Fprintln(out, "No caches.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SIZE\tLAST USED\tWORKSPACE\tCACHE")
	for _, cache := range caches {
		workspace := text.Escape(cache.Workspace)
		if cache.Orphaned {
			workspace += " (gone)"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", cacheSize(cache), cache.LastUsed.Format(time.DateOnly), workspace, text.Escape(string(cache.Cache)))
	}
	return table.Flush()
}

func pruneCaches(out io.Writer, caches []toolchain.CacheInfo, dryRun bool) error {
	if len(caches) == 0 {
		fmt.Fprintln(out, "Nothing to prune.")
	}
	var failures []error
	for _, cache := range caches {
		what := fmt.Sprintf("the cache of %s (%s)", text.Escape(cache.Workspace), cacheSize(cache))
		if dryRun {
			fmt.Fprintln(out, "Would delete", what)
			continue
		}
		switch err := cache.Cache.Remove(); {
		case errors.Is(err, toolchain.ErrInUse):
			fmt.Fprintf(out, "Kept %s: %v\n", what, err)
		case err != nil:
			failures = append(failures, fmt.Errorf("cannot delete %s: %w", what, err))
		default:
			fmt.Fprintln(out, "Deleted", what)
		}
	}
	return errors.Join(failures...)
}

func cacheSize(cache toolchain.CacheInfo) string {
	return fmt.Sprintf("%.1f MiB", float64(cache.Bytes)/(1<<20))
}
