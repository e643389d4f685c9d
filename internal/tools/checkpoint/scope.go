package checkpoint

import (
	"encoding/json"
	"strconv"
	"sync"

	"github.com/sbx-run/sbx/internal/grants/names"
	"github.com/sbx-run/sbx/profile/access"
)

// scope is what decides which paths a checkpoint covers. It is fixed before the
// command starts, so that a command cannot hide a file by ignoring it.
type scope struct {
	mu sync.Mutex // guards Ignore and Tracked while the first scan fills them in
	// Ignore holds, by directory, the ignore rules that start there.
	Ignore map[exactString][]byte `json:"ignore"`
	// Tracked is the part of Ignore that the workspace's index holds, byte for byte.
	Tracked  map[exactString][]byte `json:"tracked,omitempty"`
	Rules    []storedRule           `json:"rules"`
	FoldCase bool                   `json:"foldCase"`
	// Names are the run's name patterns. They hide no change, only the content in a patch.
	Names *names.Policy `json:"names,omitempty"`
}

type storedRule struct {
	Path   exactString   `json:"path"`
	Effect access.Effect `json:"effect"`
	Class  access.Class  `json:"class"`
}

// exactString survives JSON even if it is not UTF-8, as a file name may not be.
type exactString struct{ value string }

func (s exactString) MarshalText() ([]byte, error) {
	quoted := strconv.Quote(s.value)
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (s *exactString) UnmarshalText(text []byte) (err error) {
	s.value, err = strconv.Unquote(`"` + string(text) + `"`)
	return err
}

func newScope(workspace string, rules *access.Rules) *scope {
	s := &scope{Ignore: map[exactString][]byte{}, Tracked: map[exactString][]byte{}, FoldCase: rules.FoldsCase()}
	root := rules.Key(workspace)
	for _, rule := range rules.All() {
		if key := rules.Key(rule.Path); access.Within(key, root) || access.Within(root, key) {
			s.Rules = append(s.Rules, storedRule{exactString{rule.Path}, rule.Effect, rule.Class})
		}
	}
	return s
}

func (s *store) putScope(sc *scope) (hash, error) {
	data, err := json.Marshal(sc)
	if err != nil {
		return hash{}, err
	}
	return s.put(data)
}

func (s *store) getScope(h hash) (*scope, error) {
	data, err := s.get(h)
	if err != nil {
		return nil, err
	}
	sc := new(scope)
	return sc, json.Unmarshal(data, sc)
}

func (s *scope) fence(workspace string) fence {
	rules := make([]access.Rule, len(s.Rules))
	for i, rule := range s.Rules {
		rules[i] = access.Rule{Path: rule.Path.value, Effect: rule.Effect, Class: rule.Class}
	}
	return newFence(workspace, access.NewRules(rules, s.FoldCase))
}
