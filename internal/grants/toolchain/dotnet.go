package toolchain

import (
	"cmp"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// nugetMigrations is where NuGet notes that it has upgraded its files. Without
// that note it takes a lock under /tmp, whatever TMPDIR says.
const nugetMigrations = "$XDG_DATA_HOME/NuGet/Migrations"

const nugetSettingsFile = "~/.nuget/NuGet/NuGet.Config"

// nugetSettings is the part of NuGet.Config that says where to download from.
type nugetSettings struct {
	XMLName  xml.Name       `xml:"configuration"`
	Sources  []nugetEntry   `xml:"packageSources>add"`
	Disabled []nugetEntry   `xml:"disabledPackageSources>add"`
	Mappings []nugetMapping `xml:"packageSourceMapping>packageSource"`
}

type nugetEntry struct {
	Key      string `xml:"key,attr"`
	Value    string `xml:"value,attr"`
	Protocol string `xml:"protocolVersion,attr,omitempty"`
	Insecure string `xml:"allowInsecureConnections,attr,omitempty"`
}

type nugetMapping struct {
	Key      string `xml:"key,attr"`
	Packages []struct {
		Pattern string `xml:"pattern,attr"`
	} `xml:"package"`
}

// copyNuGetSources returns the path of settings with the user's sources and none
// of their credentials, or "".
func (s *setup) copyNuGetSources() string {
	content := s.copyable(nugetSettingsFile)
	if content == "" {
		return ""
	}
	var settings nugetSettings
	parseXML(content, &settings)
	// A directory that NuGet cannot find fails every restore.
	settings.Sources = slices.DeleteFunc(settings.Sources, func(source nugetEntry) bool {
		return hasKeyInURL(source.Value) || !strings.HasPrefix(source.Value, "http") && s.readable(source.Value) == ""
	})
	if len(settings.Sources) == 0 {
		return ""
	}
	return s.supportFile("NuGet.Config", formatXML(settings))
}

func configureDotnet(s *setup) {
	if packages := s.readable("$NUGET_PACKAGES"); packages != "" && packages != s.env["NUGET_PACKAGES"] {
		s.extend("NUGET_FALLBACK_PACKAGES", ";", packages)
	}
	// NuGet looks for the user's settings below DOTNET_CLI_HOME.
	const name = "dotnet/.nuget/NuGet/NuGet.Config"
	if config := cmp.Or(s.readable(nugetSettingsFile), s.copyNuGetSources()); config != "" {
		s.relink(config, name)
	} else {
		s.unlink(name)
	}
	if s.Cache != "" && (s.lacksTmp || s.moved("XDG_DATA_HOME") || s.readable(nugetMigrations) == "") && s.readable("$XDG_DATA_HOME") == "" && s.lookPath("dotnet") != "" {
		s.supplyNuGetMigrations()
	}
}

// supplyNuGetMigrations moves XDG_DATA_HOME, with links to what the command may
// use there. The host's note is of no use without namespaces: .NET does not look
// into a data directory that it cannot list.
func (s *setup) supplyNuGetMigrations() {
	dir := dataDirName
	if s.usesHosts("XDG_DATA_HOME") {
		dir += "-granted" // what runs without the grant have made would stand in place of its link
	}
	s.moveWithLinks("XDG_DATA_HOME", dir)
	note := dir + "/NuGet/Migrations/1"
	if !safefile.Exists(s.cacheDir(note)) {
		s.inData(func(data *os.Root) error { return safefile.Put(data, note, nil, 0o600) })
	}
}

// msbuildHint explains a failure that MSBuild reports with "0 Error(s)". On Linux
// the supervisor finds another place for its sockets.
func (t *Tools) msbuildHint(goos string, words []string) []string {
	isDotnet := func(word string) bool { return filepath.Base(word) == "dotnet" }
	isSerial := func(word string) bool {
		return strings.HasSuffix(word, "m:1") || strings.HasSuffix(word, "maxcpucount:1")
	}
	if goos == "linux" || !t.lacksTmp || !slices.ContainsFunc(words, isDotnet) || slices.ContainsFunc(words, isSerial) {
		return nil
	}
	return []string{"MSBuild needs /tmp to build projects in parallel, and this host cannot give it a private one; if it failed with no error, pass -m:1"}
}
