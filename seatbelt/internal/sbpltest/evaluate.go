package sbpltest

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Query is an attempted operation, as the kernel would describe it.
type Query struct {
	Operation string
	// Path is the resolved path of a file or a Unix socket.
	Path string
	// Name is that of a Mach service, sysctl, IPC object, ioctl and so on.
	Name string
	// Local and Remote are "host:port". The machine's own addresses are "localhost".
	Local, Remote string
	UDP           bool
	SameSandbox   bool
	Extension     string
	// Irregular says that Path is, or is being made as, a directory, link or device.
	Irregular bool
}

// Profile is a parsed profile.
type Profile struct {
	// FoldCase makes paths match as on a case-insensitive volume.
	FoldCase bool

	params    map[string]string
	rules     map[string][]rule // by operation, in order
	ruleBytes int               // of the rule being parsed
}

type rule struct {
	allow   bool
	filters []matcher // any may match
	message string
}

// openByDefault are the operations that "(deny default)" does not reach.
var openByDefault = []string{"process-info*", "system-fcntl", "file-link", "file-clone"}

// Parse refuses whatever is outside the subset, or known to break Seatbelt.
// Each parameter is NAME=VALUE.
func Parse(text string, params []string) (*Profile, error) {
	forms, err := (&reader{text}).forms(false)
	if err != nil {
		return nil, err
	}
	if len(forms) == 0 || forms[0].head() != "version" {
		return nil, errors.New("no version")
	}
	p := &Profile{params: map[string]string{}, rules: map[string][]rule{}}
	for _, param := range params {
		name, value, _ := strings.Cut(param, "=")
		p.params[name] = value
	}
	for _, form := range forms[1:] {
		if err := errors.Join(checkNames(form), p.addRule(form)); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Profile) addRule(form node) error {
	if form.head() != "allow" && form.head() != "deny" {
		return fmt.Errorf("unknown form %v", form)
	}
	r := rule{allow: form.head() == "allow"}
	var names []string
	p.ruleBytes = 0
	for _, part := range form.list[1:] {
		switch {
		case !part.isList && provenOperations[part.text] == "":
			return fmt.Errorf("unknown operation %q", part.text)
		case !part.isList:
			names = append(names, part.text)
		case part.head() == "with" && len(part.list) == 3 && part.list[1].text == "message":
			r.message = part.list[2].text
		case part.head() == "with" && len(part.list) == 2 && part.list[1].text == "no-log":
		default:
			filter, err := p.filter(part)
			if err != nil {
				return err
			}
			r.filters = append(r.filters, filter)
		}
	}
	if len(names) == 0 || p.ruleBytes > 65535 {
		return fmt.Errorf("a rule has %d operations and %d bytes of filters", len(names), p.ruleBytes)
	}
	for _, name := range names {
		p.rules[name] = append(p.rules[name], r)
	}
	return nil
}

// Allows reports whether the profile allows the operation.
func (p *Profile) Allows(q Query) bool { return p.decide(q).allow }

// Message returns what the deciding rule adds to the log.
func (p *Profile) Message(q Query) string { return p.decide(q).message }

// decide tries the operation's own rules and then those of each wider wildcard.
// Within one, the last filtered match wins, and only then an unfiltered rule.
func (p *Profile) decide(q Query) rule {
	for _, name := range widening(q.Operation) {
		rules := p.rules[name]
		for _, r := range slices.Backward(rules) {
			if slices.ContainsFunc(r.filters, func(matches matcher) bool { return matches(q) }) {
				return r
			}
		}
		for _, r := range slices.Backward(rules) {
			if len(r.filters) == 0 {
				return r
			}
		}
		if slices.Contains(openByDefault, name) {
			break
		}
	}
	return rule{allow: true}
}

// widening returns file-read-data, file-read*, file* and default for the first.
func widening(operation string) []string {
	names := []string{operation}
	for words := strings.Split(operation, "-"); len(words) > 1; {
		words = words[:len(words)-1]
		names = append(names, strings.Join(words, "-")+"*")
	}
	return append(names, "default")
}
