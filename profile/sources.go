package profile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/sbx-run/sbx/internal/base/paths"
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

const (
	systemDir  = "/etc/sbx"
	policyName = "policy.yaml"
	// agentRules starts the path of an agent's rules below the user's configuration.
	agentRules = "/policy.d/agent-"
)

// Layer is where in the order of precedence a policy file stands.
type Layer string

// The layers, in the order in which they apply.
const (
	LayerSystem    Layer = "system"
	LayerUser      Layer = "user"
	LayerAllowed   Layer = "allowed" // what "sbx allow" has granted for the workspace
	LayerWorkspace Layer = "workspace"
	LayerNested    Layer = "nested" // a .sbx.yaml below the workspace root
	LayerNamed     Layer = "named"  // given with --policy
	layerFlags     Layer = "flags"
)

// Source is a policy file that was loaded.
type Source struct {
	Layer Layer
	Path  string
	// Trusted is false for a file that could only tighten the policy.
	Trusted bool
}

// layer is a source and its content.
type layer struct {
	Source
	// name is what origins call the file.
	name     string
	settings []Setting
	// near is a second directory from which the author of a relative deny may
	// have counted: that of a nested file, or the current one for flags.
	near string
	// stamp is that of the file when it was read.
	stamp string
}

// AgentRulesFile returns the file of the user's policy that holds a copy of an
// agent's own rules.
func (d Dirs) AgentRulesFile(agent string) string { return d.Config + agentRules + agent + ".yaml" }

// carries reports whether s is an ask rule that was copied from an agent's settings.
func (l *layer) carries(s Setting) bool {
	return s.Key == KeyCommandAsk && l.Layer == LayerUser && strings.Contains(l.Path, agentRules)
}

// readLayers reads every layer that is present. If fixed is set and accepts a
// source, it supplies what would have been read.
func (s *site) readLayers(options Options, fixed func(Source) ([]layer, bool)) ([]layer, error) {
	var layers []layer
	var workspaceBudget budget
	for _, source := range s.sources(options) {
		if base := options.Flags.Base; base != nil && source.Layer == LayerAllowed {
			document, err := Parse(base.Name, base.Content)
			if err != nil {
				return nil, err
			}
			layers = append(layers, layer{Source: Source{Layer: layerFlags, Trusted: true}, name: base.Name, settings: document.Settings})
		}
		if fixed != nil {
			if was, isFixed := fixed(source); isFixed {
				layers = append(layers, was...)
				continue
			}
		}
		content, name, err := s.read(source)
		if source.Layer != LayerNamed && (safefile.Absent(err) || options.Confined && errors.Is(err, fs.ErrPermission)) {
			continue
		}
		if err != nil {
			return nil, err
		}
		document, err := workspaceBudget.parseLayer(source.Layer, name, content)
		if err != nil {
			return nil, err
		}
		found, _ := s.follow(source.Path) // the resolver remembers it
		next := layer{Source: source, name: name, settings: document.Settings, stamp: found.Stamp()}
		switch source.Layer {
		case LayerWorkspace:
			if next.Trusted, err = IsTrusted(s.dirs, s.workspace, content); err != nil {
				return nil, err
			}
		case LayerAllowed:
			for i := range next.settings {
				next.settings[i].Origin = AllowedOrigin
			}
		case LayerNested:
			next.near = filepath.Dir(source.Path)
		}
		layers = append(layers, next)
	}
	settings, err := options.Flags.settings()
	return append(layers, layer{Source: Source{Layer: layerFlags, Trusted: true}, settings: settings, near: s.dir}), err
}

// sources lists the files that may hold a policy. One that --policy names is
// not also read as an untrusted file.
func (s *site) sources(options Options) []Source {
	var named, found []Source
	for _, path := range options.Flags.Policies {
		named = append(named, Source{LayerNamed, filepath.Clean(absolute(path, s.dir, s.written.Home)), true})
	}
	for at := s.dir; at != s.workspace && access.Within(at, s.workspace); at = access.Parent(at) {
		found = append(found, Source{LayerNested, paths.Join(at, FileName), false})
	}
	found = append(found, Source{LayerWorkspace, paths.Join(s.workspace, FileName), false})
	slices.Reverse(found)
	found = slices.DeleteFunc(found, func(source Source) bool {
		return slices.ContainsFunc(named, func(n Source) bool { return n.Path == source.Path })
	})
	return slices.Concat([]Source{
		{LayerSystem, cmp.Or(options.SystemPolicy, systemDir+"/"+policyName), true},
		{LayerUser, s.written.Config + "/" + policyName, true},
	}, s.dropIns(), []Source{{LayerAllowed, s.dirs.AllowedFile(s.workspace), true}}, found, named)
}

// dropIns lists the files that add to the user's policy, so that a tool can
// keep rules there without rewriting the user's own file.
func (s *site) dropIns() []Source {
	dir := s.written.Config + "/policy.d"
	if found, err := s.follow(dir); err == nil && !found.Exists {
		return nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		// Reading it as a file fails too, with the same handling as any other layer.
		return []Source{{LayerUser, dir, true}}
	}
	var sources []Source
	for _, entry := range entries {
		if name := entry.Name(); strings.HasSuffix(name, ".yaml") && name[0] != '.' {
			sources = append(sources, Source{LayerUser, dir + "/" + name, true})
		}
	}
	return sources
}

// read returns a source's content, and the name by which messages call it.
func (s *site) read(source Source) (content []byte, name string, err error) {
	name = source.Path
	if relative, ok := strings.CutPrefix(name, s.workspace+"/"); ok {
		name = relative
	}
	switch source.Layer {
	case LayerNamed:
		content, err = s.readNamed(source.Path)
	case LayerWorkspace, LayerNested:
		content, err = s.readInWorkspace(source.Path)
	default:
		content, err = s.readIfPresent(source.Path)
	}
	return content, name, err
}

// readIfPresent tells a missing file from a link to one, whose rules would
// otherwise be lost without a word.
func (s *site) readIfPresent(path string) ([]byte, error) {
	found, err := s.follow(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy %s: %w", path, err)
	}
	if !found.Exists && len(found.Links) > 0 && slices.Contains(found.Aliases, found.Links[len(found.Links)-1].Path) {
		return nil, fmt.Errorf("%s is a link to %s, which does not exist; repair or remove the link", path, found.Path)
	}
	// A file in a closed directory looks absent to the resolver. Opening it tells.
	content, err := safefile.Read(found.Path, MaxFileSize)
	if errors.Is(err, safefile.ErrNotRegular) {
		return nil, fmt.Errorf("cannot read the policy: %s is not a regular file; remove it", found.Path)
	}
	if errors.Is(err, safefile.ErrTooLarge) {
		return nil, fmt.Errorf("cannot read the policy: %w; split it or shorten it", err)
	}
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("cannot read the policy: %w; make it readable, and check that HOME is your own", err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the policy: %w", err)
	}
	return content, nil
}

// ReadWorkspaceFile returns the content of the workspace's policy file, with
// the same care as [Load].
func ReadWorkspaceFile(workspace string) ([]byte, error) {
	s := &site{resolver: newResolver(""), workspace: workspace}
	return s.readInWorkspace(paths.Join(workspace, FileName))
}

// readInWorkspace reads a file that a command may have made. A link to a secret
// would get parts of it quoted in an error, so only links to other policy files
// in the workspace are followed.
func (s *site) readInWorkspace(path string) ([]byte, error) {
	found, err := s.follow(path)
	if err == nil && len(found.Links) == 0 && !found.Exists {
		return nil, &fs.PathError{Op: "open", Path: path, Err: syscall.ENOENT}
	}
	isPolicy := slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(found.Path))
	if err == nil && (!access.Within(found.Path, s.workspace) || !isPolicy) {
		return nil, fmt.Errorf("%s is a link to %s, which is not a policy file in the workspace; copy the file here, or name it with --policy", path, found.Path)
	}
	return s.readIfPresent(path)
}

// readNamed also reads pipes, for --policy <(git show main:.sbx.yaml).
func (s *site) readNamed(path string) ([]byte, error) {
	content, err := s.ReadNamed(path, MaxFileSize)
	if _, planted := errors.AsType[*safefile.PlantedError](err); planted {
		return nil, fmt.Errorf("--policy: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("--policy: %w; name a policy file that exists and can be read", err)
	}
	if text, err := DecodeText(content); err == nil && len(bytes.TrimSpace(text)) == 0 {
		return nil, fmt.Errorf("--policy: %s is empty, as if writing it had failed; put \"version: 1\" in it if you mean no rules", path)
	}
	return content, nil
}
