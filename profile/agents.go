package profile

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// Agent is what a policy says of a program that "sbx run" starts. No other run
// gets any of it.
type Agent struct {
	Name string
	// Command is the program and its first arguments. Empty means Name.
	Command []string
	// Hosts are spelled as a secret's. Keys name the variables that are brokered to them.
	Hosts, Keys []string
	// Env names variables to pass on, and State those that get the agent's private directory.
	Env, State []string
	// Read holds absolute paths.
	Read []string
}

// The fields of an agent, besides fieldCommand and fieldHosts.
const (
	fieldKeys  = "keys"
	fieldEnv   = "env"
	fieldState = "state"
	fieldRead  = "read"
)

var errAgentNeedsFields = errors.New("an agent needs its fields, as in aider: {hosts: [api.example.com], keys: [API_KEY]}")

func normalizeAgent(name, field, value string) (string, error) {
	const longestName = 64
	if name == "" || len(name) > longestName || name[0] == '-' || name != strings.ToLower(name) || strings.Trim(name, nameCharacters+"-") != "" {
		return "", fmt.Errorf("%.70q cannot name an agent; use up to %d small letters, digits, - and _", name, longestName)
	}
	switch field {
	case fieldKeys:
		return value, checkSecretName(value)
	case fieldEnv:
		return value, checkVariable(value, true)
	case fieldState:
		return value, checkVariable(value, false)
	case fieldRead:
		field = fieldFile
	}
	// A host, a path and a command are written as a secret's are.
	return normalizeSecretField(name, field, value)
}

// addAgentEntry lets lists add up, and the last command win.
func (p *Profile) addAgentEntry(e entry) {
	if !e.from.Trusted {
		return // it repeats an earlier layer
	}
	i := slices.IndexFunc(p.Agents, func(known Agent) bool { return known.Name == e.Name })
	if i < 0 {
		i, p.Agents = len(p.Agents), append(p.Agents, Agent{Name: e.Name})
	}
	agent := &p.Agents[i]
	switch field, value := e.field(); field {
	case fieldCommand:
		agent.Command, _ = parseCommandWords(value)
	case fieldHosts:
		agent.Hosts = appendNew(agent.Hosts, value)
	case fieldKeys:
		agent.Keys = appendNew(agent.Keys, value)
	case fieldEnv:
		agent.Env = appendNew(agent.Env, value)
	case fieldState:
		agent.State = appendNew(agent.State, value)
	case fieldRead:
		agent.Read = appendNew(agent.Read, filepath.Clean(absolute(value, p.Workspace, p.Dirs.Home)))
	}
}
