package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/hostfs"
	"github.com/sbx-run/sbx/profile/access"
)

// nugetMigrations is where NuGet notes that it has upgraded its files. Without
// that note it takes a lock under /tmp, whatever TMPDIR says.
const nugetMigrations = "$XDG_DATA_HOME/NuGet/Migrations"

func configureDotnet(s *setup) {
	if packages := s.readable("$NUGET_PACKAGES"); packages != "" && packages != s.env["NUGET_PACKAGES"] {
		s.extend("NUGET_FALLBACK_PACKAGES", ";", packages)
	}
	// NuGet looks for the user's settings below DOTNET_CLI_HOME.
	const name = "dotnet/.nuget/NuGet/NuGet.Config"
	if config := s.readable("~/.nuget/NuGet/NuGet.Config"); config != "" {
		s.relink(config, name)
	} else {
		s.unlink(name)
	}
	if s.Cache != "" && s.readable(nugetMigrations) == "" && s.lookPath("dotnet") != "" {
		s.supplyNuGetMigrations()
	}
}

// supplyNuGetMigrations serves a host on which NuGet has never run. It moves
// XDG_DATA_HOME, and so holds back if the command can use anything there.
func (s *setup) supplyNuGetMigrations() {
	host := s.resolve(s.expand("$XDG_DATA_HOME"))
	if host != "" && (s.readable(host) != "" || slices.ContainsFunc(s.Files.All(), func(rule access.Rule) bool {
		return rule.Effect.Allows() && access.Within(rule.Path, host)
	})) {
		return
	}
	const note = "xdg-data/NuGet/Migrations/1"
	if !hostfs.Exists(s.cacheDir(note)) {
		s.inData(func(data *os.Root) error { return hostfs.Replace(data, note, nil, 0o600) })
	}
	s.env["XDG_DATA_HOME"] = s.cacheDir("xdg-data")
}

// msbuildHint explains a failure that MSBuild reports with "0 Error(s)".
func (t *Tools) msbuildHint(words []string) []string {
	isDotnet := func(word string) bool { return filepath.Base(word) == "dotnet" }
	isSerial := func(word string) bool {
		return strings.HasSuffix(word, "m:1") || strings.HasSuffix(word, "maxcpucount:1")
	}
	if !t.lacksTmp || !slices.ContainsFunc(words, isDotnet) || slices.ContainsFunc(words, isSerial) {
		return nil
	}
	return []string{"MSBuild needs /tmp to build projects in parallel, and this host cannot give it a private one; if it failed with no error, pass -m:1"}
}
