package sbpltest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

type matcher func(Query) bool

func (p *Profile) filter(form node) (matcher, error) {
	if len(form.list) < 2 {
		return nil, fmt.Errorf("filter %v has no argument", form)
	}
	args := form.list[1:]
	switch form.head() {
	case "require-all":
		return p.requireAll(args)
	case "local", "remote":
		return p.address(form.head() == "local", args)
	case "target":
		return func(q Query) bool { return q.SameSandbox && args[0].text == "same-sandbox" }, nil
	case "vnode-type":
		return func(q Query) bool { return !q.Irregular && args[0].text == "REGULAR-FILE" }, nil
	case "fcntl-command", "ioctl-command", "socket-domain":
		return func(q Query) bool {
			return slices.ContainsFunc(args, func(n node) bool { return n.text == q.Name })
		}, nil
	}
	value, err := p.stringValue(args)
	if err != nil {
		return nil, err
	}
	switch form.head() {
	case "literal":
		return func(q Query) bool { return p.samePath(q.Path, value) }, nil
	case "subpath":
		return func(q Query) bool { return p.under(q.Path, value) }, nil
	case "regex":
		pattern, err := regexp.Compile(value)
		return func(q Query) bool { return pattern.MatchString(q.Path) }, err
	case "extension":
		return func(q Query) bool { return q.Extension == value }, nil
	case "global-name", "sysctl-name", "iokit-registry-entry-class":
		return func(q Query) bool { return q.Name == value }, nil
	case "sysctl-name-prefix", "ipc-posix-name-prefix":
		return func(q Query) bool { return strings.HasPrefix(q.Name, value) }, nil
	}
	return nil, fmt.Errorf("unknown filter %q", form.head())
}

func (p *Profile) requireAll(args []node) (matcher, error) {
	var all []matcher
	for _, arg := range args {
		filter, err := p.filter(arg)
		if err != nil {
			return nil, err
		}
		all = append(all, filter)
	}
	return func(q Query) bool {
		return !slices.ContainsFunc(all, func(matches matcher) bool { return !matches(q) })
	}, nil
}

func (p *Profile) address(local bool, args []node) (matcher, error) {
	protocol := args[0].text
	if protocol == "unix-socket" && len(args) == 2 {
		return p.filter(args[1])
	}
	value, err := p.stringValue(args[1:])
	host, port, _ := strings.Cut(value, ":")
	if err != nil || protocol != "ip" && protocol != "tcp" || host != "localhost" && host != "*" {
		return nil, fmt.Errorf("bad address %v", args)
	}
	return func(q Query) bool {
		end := q.Remote
		if local {
			end = q.Local
		}
		endHost, endPort, isIP := strings.Cut(end, ":")
		return isIP && (protocol == "ip" || !q.UDP) && (host == "*" || host == endHost) && (port == "*" || port == endPort)
	}, nil
}

func (p *Profile) stringValue(args []node) (string, error) {
	if len(args) != 1 {
		return "", fmt.Errorf("want one string, have %v", args)
	}
	value, isString := args[0].text, args[0].isString
	if args[0].head() == "param" && len(args[0].list) == 2 {
		value, isString = p.params[args[0].list[1].text]
	}
	if !isString || len(value) > 1025 {
		return "", fmt.Errorf("%v is not a usable string", args[0])
	}
	p.ruleBytes += len(value)
	return value, nil
}

func (p *Profile) samePath(a, b string) bool { return a == b || p.FoldCase && strings.EqualFold(a, b) }

// under compares bytes, so it folds only letters whose cases are equally long.
func (p *Profile) under(path, dir string) bool {
	dir = strings.TrimSuffix(dir, "/")
	return path != "" && len(path) >= len(dir) && p.samePath(path[:len(dir)], dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}
