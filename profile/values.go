package profile

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbx-run/sbx/internal/base/ruleregexp"
)

var errNotText = errors.New("the value holds a NUL or bytes that are not UTF-8; a policy file cannot name it")

// normalize checks a setting's value, counts it against the limits, and gives it
// the one spelling that the rest of the package expects.
func (s *Setting) normalize(b *budget) error {
	info := s.Key.info()
	if info == nil {
		return fmt.Errorf("unknown key %q", s.Key)
	}
	var err error
	switch {
	case strings.ContainsRune(s.Value, 0):
		err = errNotText
	case info.Shape == Table:
		err = s.normalizeTableEntry()
	case info.Type == TypeAssignment:
		err = checkVariable(s.Name, false)
	case strings.TrimSpace(s.Value) == "":
		err = errors.New("the value is empty; give one or remove it")
	case info.Type == TypeProbe:
		err = s.normalizeProbe()
	default:
		s.Value, err = normalizeValue(info, s.Value, b)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Key, err)
	}
	return b.spendSetting(*s)
}

func normalizeValue(info *KeyInfo, value string, b *budget) (string, error) {
	if info.Type != TypePath {
		value = strings.TrimSpace(value)
	}
	var err error
	switch info.Type {
	case TypeChoice, TypeBool:
		return parseChoice(info, value)
	case TypeVersion:
		err = checkVersion(value)
	case TypePath:
		if len(value) > maxPathLength {
			err = fmt.Errorf("the path is longer than the limit of %d bytes", maxPathLength)
		}
	case TypePattern:
		return normalizePattern(info.Key, value)
	case TypeDomain:
		pattern, err := ParseDomain(value)
		return pattern.String(), err
	case TypeAddress:
		prefix, err := parsePrefix(value)
		return prefix.String(), err
	case TypeService:
		service, err := parseService(value)
		return service.String(), err
	case TypePort:
		port, err := parsePort(value)
		return strconv.Itoa(int(port)), err
	case TypeVariable:
		err = checkVariable(value, true)
	case TypeDuration, TypeSize, TypeCount:
		_, err = parseLimit(info.Type, value)
	case TypeCommand:
		err = checkCommand(value, &b.expressions)
	case TypeKey:
		if Key(value).info() == nil && !isSection(value) {
			err = fmt.Errorf("%q is not a key or a section; \"sbx policy schema\" lists them", value)
			if nearest := nearestKey("", value); nearest != "" {
				err = fmt.Errorf("%q is not a key or a section; did you mean %q?", value, nearest)
			}
		}
	}
	return value, err
}

func parseChoice(info *KeyInfo, value string) (string, error) {
	choice := strings.ToLower(value)
	if info.Type == TypeBool {
		switch choice {
		case "yes", "on":
			choice = "true"
		case "no", "off":
			choice = "false"
		}
	}
	if !slices.Contains(info.Choices, choice) {
		return "", fmt.Errorf("%q is not known; use one of %s", value, strings.Join(info.Choices, ", "))
	}
	return choice, nil
}

func checkVersion(value string) error {
	switch version, err := strconv.ParseFloat(value, 64); {
	case err == nil && version == formatVersion:
		return nil
	case err == nil && version > formatVersion:
		return fmt.Errorf("the policy has version %s and this sbx reads version %d; upgrade sbx", value, formatVersion)
	default:
		return fmt.Errorf("%q is not a policy version; write \"version: %d\"", value, formatVersion)
	}
}

// parsePort refuses a leading zero, which some readers of YAML take for octal.
func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || text[0] == '0' {
		return 0, fmt.Errorf("%q is not a port; use a number from 1 to 65535", text)
	}
	return uint16(port), nil
}

func parsePrefix(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil && addr.Zone() == "" {
		prefix, err = addr.Unmap().Prefix(addr.Unmap().BitLen())
	}
	if err != nil || prefix.Addr().Is4In6() {
		return prefix, fmt.Errorf("%q is not an address or a range; write it like 10.20.0.5 or 10.20.0.0/16", text)
	}
	return prefix.Masked(), nil
}

// parseService reads "5432" or "db.example.com:5432". Every name of the loopback
// interface gives an empty Host.
func parseService(text string) (Service, error) {
	if !strings.Contains(text, ":") {
		port, err := parsePort(text)
		if err != nil {
			return Service{}, fmt.Errorf("%w, or host:port", err)
		}
		return Service{Port: port}, nil
	}
	host, port, err := ParseHostPort(text)
	if name := host.String(); name != "localhost" && name != "127.0.0.1" && name != "::1" {
		return Service{Host: name, Port: port}, err
	}
	return Service{Port: port}, err
}

// checkVariable checks a variable's name. An error leaves out what follows an =,
// which may be a secret.
func checkVariable(name string, isPattern bool) error {
	if name == "" || strings.ContainsAny(name, "=$, \t\n\x00") || !isPattern && strings.Contains(name, "*") {
		shown, _, _ := strings.Cut(name, "=")
		return fmt.Errorf("%q is not given as a variable's name; write the bare name, and give values under env.set", shown)
	}
	if len(name) > maxVariableLength {
		return fmt.Errorf("the name is longer than the limit of %d bytes", maxVariableLength)
	}
	return nil
}

// checkCommand checks a rule that is a /regular expression/. Any other is words.
func checkCommand(pattern string, expressions *ruleregexp.Budget) error {
	if len(pattern) < 3 || pattern[0] != '/' || pattern[len(pattern)-1] != '/' {
		if len(pattern) > ruleregexp.MaxLength {
			return fmt.Errorf("the rule is %w: the limit is %d KiB; shorten it", errTooLarge, ruleregexp.MaxLength>>10)
		}
		return nil
	}
	_, err := expressions.Parse(pattern[1 : len(pattern)-1])
	return err
}

func isProbeKind(name string) bool {
	return name == "read" || name == "write" || name == "connect" || name == "run"
}

func (s *Setting) normalizeProbe() error {
	if s.Expect == "" && s.Name == "run" {
		s.Expect = "allow"
	}
	if !isProbeKind(s.Name) || s.Expect != "allow" && s.Expect != "deny" {
		return errors.New("a probe needs \"expect: allow\" or \"expect: deny\"")
	}
	if s.Name != "connect" {
		return nil
	}
	host, port, err := ParseTarget(s.Value)
	s.Value = host.WithPort(port)
	return err
}

// parseLimit returns nanoseconds, bytes or a count. Zero is no limit.
func parseLimit(kind Type, text string) (int64, error) {
	switch kind {
	case TypeDuration:
		return parseDuration(text)
	case TypeSize:
		return parseSize(text)
	default:
		count, err := strconv.ParseUint(text, 10, 31)
		if err != nil {
			return 0, fmt.Errorf("%q is not a count; use a whole number, or 0 for no limit", text)
		}
		return int64(count), nil
	}
}

// parseDuration reads a bare number as seconds, as timeout(1) does.
func parseDuration(text string) (int64, error) {
	spelled := strings.ReplaceAll(text, " ", "")
	if strings.Trim(text, "0123456789.") == "" {
		spelled += "s"
	}
	duration, err := time.ParseDuration(spelled)
	if err != nil || duration < 0 {
		return 0, fmt.Errorf("%q is not a duration; write it like 90s, 10m or 1h30m", text)
	}
	return int64(duration), nil
}

// parseSize reads KB, MB, GB and TB as powers of 1000, and K, Ki, KiB and so on
// as powers of 1024.
func parseSize(text string) (int64, error) {
	unit := strings.TrimLeft(text, "0123456789.")
	size, err := strconv.ParseFloat(text[:len(text)-len(unit)], 64)
	unit = strings.ToLower(strings.TrimSpace(unit))
	known := unit == "" || unit == "b"
	for i, prefix := range []string{"k", "m", "g", "t"} {
		switch unit {
		case prefix, prefix + "i", prefix + "ib":
			size, known = size*math.Pow(1024, float64(i+1)), true
		case prefix + "b":
			size, known = size*math.Pow(1000, float64(i+1)), true
		}
	}
	switch {
	case err != nil || !known || size >= math.MaxInt64:
		return 0, fmt.Errorf("%q is not a size; write it like 512MiB or 4GiB", text)
	case size > 0 && size < 1e6:
		return 0, fmt.Errorf("%q is less than a megabyte, in which nothing runs; give a unit, as in 512MiB", text)
	default:
		return int64(size), nil
	}
}
