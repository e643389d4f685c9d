package toolchain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

// queryTimeout bounds one question to one tool.
const queryTimeout = 20 * time.Second

// registryQuery finds the registries that a tool is set to use, by running it or,
// if it cannot be asked, by reading its settings.
type registryQuery struct {
	tool string
	args []string
	// otherwise is tried if args fails, for a tool whose versions differ.
	otherwise []string
	// parse picks the registries from the output. The default takes every URL.
	parse func(output string) []string
	read  func(*Tools) []string
	// when, if set, is a file that the project must have.
	when string
}

// Project is one toolchain that a workspace uses.
type Project struct {
	Toolchain string
	// Marker is the file that shows it, relative to the workspace.
	Marker string
	// Registries are in the order found, without repeats.
	Registries []Registry
	// Problems say why a registry could not be learnt. They are not yet escaped.
	Problems []string
}

// Registry is a host that a tool downloads from.
type Registry struct {
	Host string
	Port string
	Tool string
}

// Detect finds the toolchains that the workspace's root, or a directory in it,
// uses, and asks each for its registries. The workspace has no say in the
// answer: the tools are found, and run, outside it.
func (t *Tools) Detect(ctx context.Context, environ []string) ([]Project, error) {
	files, err := projectFiles(t.host.Workspace)
	if err != nil {
		return nil, err
	}
	var projects []Project
	for _, tc := range t.catalog {
		marker := findMarker(files, tc.markers...)
		if marker == "" {
			continue
		}
		project := Project{Toolchain: tc.name, Marker: marker}
		for _, query := range tc.registries {
			if query.when == "" || findMarker(files, query.when) != "" {
				t.addRegistries(ctx, &project, query, environ)
			}
		}
		if len(tc.registries) > 0 && len(project.Registries)+len(project.Problems) == 0 {
			project.Problems = []string{"no registry is named in its settings"}
		}
		projects = append(projects, project)
	}
	return projects, nil
}

// projectFiles lists the root's entries and then those one level down.
func projectFiles(root string) ([]string, error) {
	entries, err := os.ReadDir(root)
	var top, below []string
	for _, entry := range entries {
		name := entry.Name()
		top = append(top, name)
		if !entry.IsDir() || name[0] == '.' || slices.Contains([]string{"node_modules", "vendor", "examples", "testdata", "target"}, name) {
			continue
		}
		inner, _ := os.ReadDir(root + "/" + name)
		for _, file := range inner {
			below = append(below, name+"/"+file.Name())
		}
	}
	return append(top, below...), err
}

func findMarker(files []string, patterns ...string) string {
	for _, file := range files {
		for _, pattern := range patterns {
			if matches, _ := filepath.Match(pattern, filepath.Base(file)); matches {
				return file
			}
		}
	}
	return ""
}

func (t *Tools) addRegistries(ctx context.Context, project *Project, query registryQuery, environ []string) {
	var addresses []string
	tool := query.tool
	if query.read != nil {
		addresses = query.read(t)
	} else {
		output, err := t.ask(ctx, query.args, environ)
		if err != nil && query.otherwise != nil {
			output, err = t.ask(ctx, query.otherwise, environ)
		}
		if err != nil {
			if problem := fmt.Sprintf("%s: %v", tool, err); !slices.Contains(project.Problems, problem) {
				project.Problems = append(project.Problems, problem)
			}
			return
		}
		if addresses = urlsIn(output); query.parse != nil {
			addresses = query.parse(output)
		}
	}
	for _, address := range addresses {
		u, err := url.Parse(withoutUserinfo(address))
		if err != nil || u.Hostname() == "" {
			continue
		}
		found := Registry{Host: u.Hostname(), Port: u.Port(), Tool: tool}
		if found.Port == "" {
			found.Port = map[string]string{"http": "80", "https": "443"}[u.Scheme]
		}
		if !slices.ContainsFunc(project.Registries, func(r Registry) bool { return r.Host == found.Host && r.Port == found.Port }) {
			project.Registries = append(project.Registries, found)
		}
	}
}

func (t *Tools) ask(ctx context.Context, args, environ []string) (string, error) {
	program := t.lookPath(args[0])
	if program == "" {
		return "", errors.New("not installed outside the workspace")
	}
	if t.paths.Planted(t.resolve(program)) {
		return "", fmt.Errorf("%s was not run, since a sandboxed command could have written it", program)
	}
	// Tools look for a project in every directory above their own.
	const dir = "/"
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, t.environWithoutWorkspace(environ), time.Second
	output, err := cmd.Output()
	return string(output), err
}

// environWithoutWorkspace drops all that could make a tool load the workspace's
// code, such as an activated virtual environment, and forbids downloads.
func (t *Tools) environWithoutWorkspace(environ []string) []string {
	kept := slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return name != "HOME" && slices.ContainsFunc(strings.FieldsFunc(value, isListSeparator), t.leadsIntoWorkspace)
	})
	path := slices.DeleteFunc(filepath.SplitList(t.host.Getenv("PATH")), func(dir string) bool { return t.resolve(dir) == "" || t.paths.Planted(t.resolve(dir)) })
	return append(kept, "PATH="+strings.Join(path, ":"), "PWD=/", "COLUMNS=10000",
		"GOTOOLCHAIN=local", "COREPACK_ENABLE_NETWORK=0", "npm_config_update_notifier=false", "YARN_ENABLE_TELEMETRY=0", "DOTNET_NOLOGO=1", "DOTNET_CLI_TELEMETRY_OPTOUT=1")
}

func isListSeparator(r rune) bool { return r == ':' || r == ' ' || r == '=' || r == '"' }

func (t *Tools) leadsIntoWorkspace(word string) bool {
	start := strings.IndexByte(word, '/')
	if start < 0 {
		return false
	}
	// The path may hold a separator, so its start is enough.
	path := word[start:]
	if rest, ok := strings.CutPrefix(t.host.Workspace, path); ok && rest != "" && isListSeparator(rune(rest[0])) {
		return true
	}
	to, err := t.paths.Resolve(path)
	_, planted := errors.AsType[*safefile.PlantedError](err)
	return planted || t.paths.Distrusted(path) || t.paths.Tainted(to.Path)
}

// urlsIn returns the http and https URLs in text.
func urlsIn(text string) []string {
	var urls []string
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(" \t\r\n,|\"'()<>", r) }) {
		if word = strings.TrimPrefix(word, "sparse+"); strings.HasPrefix(word, "https://") || strings.HasPrefix(word, "http://") {
			urls = append(urls, word)
		}
	}
	return urls
}

// goRegistries reads the values of GOPROXY and GOSUMDB.
func goRegistries(output string) []string {
	proxies, sumDB, _ := strings.Cut(output, "\n")
	urls := urlsIn(output)
	if name, _, _ := strings.Cut(strings.TrimSpace(sumDB), "+"); strings.Contains(name, ".") && len(urlsIn(sumDB)) == 0 && proxies != "off" {
		urls = append(urls, "https://"+name)
	}
	return urls
}

func npmRegistries(output string) []string {
	var config map[string]json.RawMessage
	_ = json.Unmarshal([]byte(output), &config) // leaves it empty
	urls := urlsIn(string(config["registry"]))
	for _, key := range slices.Sorted(maps.Keys(config)) {
		if strings.HasSuffix(key, ":registry") {
			urls = append(urls, urlsIn(string(config[key]))...)
		}
	}
	return urls
}

// yarnRegistries serves where the project brings a newer Yarn than the installed one.
func yarnRegistries(t *Tools) []string {
	return urlsIn(yamlValue(t.believe(t.expand("~/.yarnrc.yml")), "npmRegistryServer"))
}

// bunRegistries and uvRegistries read settings, since neither tool prints them.
// With none, both use what npm and pip do.
func bunRegistries(t *Tools) []string {
	return urlsIn(tomlRegistry(t.believe(t.expand("~/.bunfig.toml"))))
}

func uvRegistries(t *Tools) []string {
	var urls []string
	for name := range strings.FieldsSeq("UV_DEFAULT_INDEX UV_INDEX UV_INDEX_URL UV_EXTRA_INDEX_URL") {
		urls = append(urls, urlsIn(strings.ReplaceAll(t.host.Getenv(name), "=", " "))...)
	}
	for line := range strings.Lines(t.believe(t.expand("$XDG_CONFIG_HOME/uv/uv.toml"))) {
		if key, value, _ := strings.Cut(withoutComment(line), "="); slices.Contains([]string{"url", "index-url", "extra-index-url"}, strings.TrimSpace(key)) {
			urls = append(urls, urlsIn(value)...)
		}
	}
	return urls
}

// bundlerRegistries reads the user's mirrors, which bundle would print with credentials.
func bundlerRegistries(t *Tools) []string {
	return urlsIn(keepBundlerSettings(t.believe(t.expand(bundlerSettingsFile))))
}

// pipQuery prints the indexes that pip would use. The default index keeps its
// files on another host, whose name pip knows.
const pipQuery = `
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
options, _ = create_command("install").parse_args([])
if not options.no_index:
    print(options.index_url, *options.extra_index_urls)
    if options.index_url.rstrip("/") == PyPI.simple_url:
        print("https://" + PyPI.file_storage_domain)
print(*options.find_links)
`

// nugetRegistries keeps the sources that are marked as enabled.
func nugetRegistries(output string) []string {
	var urls []string
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "E") {
			urls = append(urls, urlsIn(line)...)
		}
	}
	return urls
}

// cargoRegistries reads the user's settings, and the config.json of each index
// that cargo has used: stable cargo has no command that prints either.
func cargoRegistries(t *Tools) []string {
	var urls []string
	for line := range strings.Lines(t.believe(t.expand("$CARGO_HOME/config.toml")) + "\n" + t.believe(t.expand("$CARGO_HOME/config"))) {
		if key, value, _ := strings.Cut(line, "="); slices.Contains([]string{"registry", "index"}, strings.TrimSpace(key)) {
			urls = append(urls, urlsIn(value)...)
		}
	}
	indexes := t.expand("$CARGO_HOME/registry/index")
	entries, _ := os.ReadDir(indexes)
	for _, entry := range entries {
		var config struct{ DL string }
		end := strings.LastIndexByte(entry.Name(), '-')
		if end < 0 || json.Unmarshal([]byte(t.believe(indexes+"/"+entry.Name()+"/config.json")), &config) != nil {
			continue
		}
		// The directory is named after the index's host.
		if host := entry.Name()[:end]; !slices.ContainsFunc(urls, func(u string) bool { return strings.Contains(u, "//"+host) }) {
			urls = append(urls, "https://"+host)
		}
		downloads, _, _ := strings.Cut(config.DL, "{")
		urls = append(urls, urlsIn(downloads)...)
	}
	return urls
}

// ProjectRegistryNotices names the registries that only the project asks for.
// The policy is trusted as it is written, so the project may not add to it.
func (t *Tools) ProjectRegistryNotices(projects []Project) []string {
	var seen, notices []string
	for _, project := range projects {
		for _, registry := range project.Registries {
			seen = append(seen, registry.Host)
		}
	}
	for _, name := range []string{".npmrc", ".yarnrc.yml", ".cargo/config.toml", "nuget.config", "NuGet.Config"} {
		content, _ := t.paths.Read(t.host.Workspace+"/"+name, maxSettingsSize)
		for _, address := range urlsIn(strings.ReplaceAll(withoutUserinfo(string(content)), "=", " ")) {
			if u, err := url.Parse(address); err == nil && !slices.Contains(seen, u.Hostname()) && len(notices) < 10 {
				seen = append(seen, u.Hostname())
				notices = append(notices, fmt.Sprintf("the project's %s names %s; add it to network.allowedDomains if you trust it", name, u.Host))
			}
		}
	}
	return notices
}
