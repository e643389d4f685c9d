package profile

import (
	"fmt"
	"strings"
)

// Flags are the command line's part of a policy, and its last layer.
type Flags struct {
	// Policies and Workspace are relative to the current directory. The paths of
	// rules are relative to the workspace, as in a policy file.
	Policies  []string
	Workspace string

	AllowRead      []string
	AllowWrite     []string
	DenyRead       []string
	DenyWrite      []string
	DenyNames      []string
	MaskNames      []string
	AllowDomains   []string
	DenyDomains    []string
	AllowAddresses []string
	AllowPorts     []string
	Publish        []string
	AllowSockets   []string
	// Secrets holds NAME@HOST.
	Secrets []string
	// ReadOnlyDomains are allowed, for the requests that only read.
	ReadOnlyDomains []string
	// Env holds NAME, to pass a variable on, or NAME=VALUE.
	Env []string
	Use []string
	// Observe sets network.observe.
	Observe bool
	// NoNamespaces makes a run on Linux do as on a host that has none.
	NoNamespaces bool
	// Base, if set, is a trusted policy that applies before the workspace's own.
	Base *Text

	// These belong to the commands that run something. They go through the
	// policy so that locks hold for them. Zero values leave the policy as it is.
	Timeout    string
	Mode       string
	Checkpoint bool
}

// Text is a policy that is in no file. Origins and errors call it Name.
type Text struct {
	Name    string
	Content []byte
}

func (f Flags) settings() ([]Setting, error) {
	var settings []Setting
	add := func(flag string, key Key, values ...string) {
		for _, value := range values {
			settings = append(settings, Setting{Key: key, Value: value, Origin: flag})
		}
	}
	add("--use", KeyUse, f.Use...)
	add("--allow-read", KeyAllowRead, f.AllowRead...)
	add("--allow-write", KeyAllowWrite, f.AllowWrite...)
	add("--deny-read", KeyDenyRead, f.DenyRead...)
	add("--deny-write", KeyDenyWrite, f.DenyWrite...)
	add("--deny-name", KeyDenyNames, f.DenyNames...)
	add("--mask-name", KeyMaskNames, f.MaskNames...)
	add("--allow-domain", KeyAllowedDomains, f.AllowDomains...)
	add("--deny-domain", KeyDeniedDomains, f.DenyDomains...)
	add("--allow-address", KeyAllowAddresses, f.AllowAddresses...)
	add("--allow-port", KeyAllowPorts, f.AllowPorts...)
	add("--publish", KeyPublish, f.Publish...)
	add("--allow-socket", KeyAllowSockets, f.AllowSockets...)
	add("--read-only-domain", KeyAllowedDomains, f.ReadOnlyDomains...)
	for _, domain := range f.ReadOnlyDomains {
		settings = append(settings, Setting{Key: KeyRequests, Name: domain, Value: fieldAllow + " " + ReadOnly, Origin: "--read-only-domain"})
	}
	for _, entry := range f.Secrets {
		secret, err := secretFlag(entry)
		if err != nil {
			return nil, err
		}
		settings = append(settings, secret)
	}
	for _, entry := range f.Env {
		if name, value, ok := strings.Cut(entry, "="); ok {
			settings = append(settings, Setting{Key: KeyEnvSet, Name: name, Value: value, Origin: "--env"})
		} else {
			add("--env", KeyEnvAllow, entry)
		}
	}
	if f.Observe {
		add("--observe", KeyObserve, "true")
	}
	if f.Timeout != "" {
		add("--timeout", KeyTimeout, f.Timeout)
	}
	if f.Mode != "" {
		add("--mode", KeyCommandMode, f.Mode)
	}
	if f.Checkpoint {
		add("--checkpoint", KeyCheckpoint, "true")
	}
	for i := range settings {
		if err := settings[i].normalize(new(budget)); err != nil {
			return nil, fmt.Errorf("%s: %w", settings[i].Origin, err)
		}
	}
	return settings, nil
}
