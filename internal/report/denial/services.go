package denial

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sbx-run/sbx/profile"
)

// usualPorts are by a client's name, or a URL's scheme.
var usualPorts = map[string]string{
	"psql": "5432", "pg_dump": "5432", "pg_restore": "5432", "pg_isready": "5432", "postgres": "5432", "postgresql": "5432",
	"mysql": "3306", "mariadb": "3306", "mysqldump": "3306", "redis-cli": "6379", "redis": "6379", "rediss": "6379",
	"mongosh": "27017", "mongodb": "27017", "amqp": "5672", "ssh": "22", "scp": "22", "sftp": "22", "http": "80", "https": "443",
}

// unreachableService is for a client that cannot use a proxy, as a database's
// cannot, where sbx did not get its query. The name and the port come from its
// error and its arguments.
func (f failure) unreachableService() string {
	if !f.foundNoNetwork() {
		return f.refusedOnLoopback()
	}
	name, port := f.serviceInArguments()
	if named := firstGroup(`\b(?:host ?name|host[=:]|server host|lookup|enotfound|eai_again|unknownhostexception:|redis at) ?["']?([a-z0-9][a-z0-9.-]*)`, f.unreachableLines()); named != "" && named != name {
		name, port = named, ""
	}
	host, err := profile.ParseHost(name)
	if err != nil || host.Name == "" || host.Name == "localhost" || strings.HasPrefix(host.Name, "metadata") {
		return ""
	}
	line := "a program looked up " + host.Name + " in place of using the proxy, and got no answer; "
	number, err := strconv.ParseUint(cmp.Or(port, f.portOf(name)), 10, 16)
	if err != nil || number == 0 {
		return line + "name its port in " + AllowPort + " " + host.Name + ":PORT"
	}
	if verdict := f.DecideConnect(host, uint16(number)); !verdict.Allowed && verdict.Grant.Key == "" {
		return line + "it is denied [" + verdict.Rule + "], and " + writtenDenyNote
	}
	fix := Grant{AllowPort, host.WithPort(uint16(number))}
	// Without a supervisor, sbx answers queries only once some domain is allowed.
	if grant := f.grantFor(host, uint16(number)); !f.SawWrites && grant.Key != "" {
		fix = Grant{proxyFlags[grant.Key], grant.Value}
	}
	return line + "allow with " + fix.Shell("")
}

func (f failure) unreachableLines() string {
	lines := strings.Split(f.output, "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return !containsAny(line, unreachablePhrases...) }), "\n")
}

func firstGroup(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// serviceInArguments returns the host of a known client, and the port of its URL.
func (f failure) serviceInArguments() (host, port string) {
	for _, call := range f.Calls {
		if usualPorts[call.program()] == "" {
			continue
		}
		for _, word := range call.Words[1:] {
			if address, err := url.Parse(word); err == nil && address.Host != "" {
				return strings.ToLower(address.Hostname()), cmp.Or(address.Port(), usualPorts[address.Scheme])
			}
		}
		host = firstGroup(`(?: -h ?| --host[= ]| host=)(\S+)`, strings.Join(call.Words, " "))
		if usualPorts[call.program()] == usualPorts["psql"] {
			host = cmp.Or(host, f.getenv("PGHOST"))
		}
		if host != "" {
			return strings.ToLower(host), ""
		}
	}
	return "", ""
}

// portOf prefers a port that stands beside the host, then a client's option, then
// the usual one. It returns "" if nothing tells.
func (f failure) portOf(host string) string {
	var words []string
	byClient := ""
	for _, call := range f.Calls {
		words = append(words, call.Words...)
		if usual := usualPorts[call.program()]; usual != "" && byClient == "" {
			byClient = firstGroup(`(?: -[pP] ?| --port[= ]| port=)(\d+)\b`, strings.Join(call.Words, " "))
			if usual == usualPorts["psql"] {
				byClient = cmp.Or(byClient, f.getenv("PGPORT"))
			}
			byClient = cmp.Or(byClient, usual)
		}
	}
	known := strings.ToLower(strings.Join(slices.Concat(words, f.Environ), "\n")) + "\n" + f.output
	quoted := regexp.QuoteMeta(host)
	port := cmp.Or(firstGroup(quoted+`(?::|', port=)(\d+)\b`, known), byClient, usualPorts[firstGroup(`([a-z]+)://(?:[^/\s]*@)?`+quoted, known)])
	if port == "" && strings.Contains(f.output, "could not translate host name") { // PostgreSQL's library
		return cmp.Or(f.getenv("PGPORT"), usualPorts["psql"])
	}
	return port
}

// refusedOnLoopback is for a host where no supervisor reports such connections.
func (f failure) refusedOnLoopback() string {
	if f.SawWrites || f.Network.Unrestricted || !containsAny(f.output, "connection refused", "econnrefused", "failed to connect") {
		return ""
	}
	port, err := strconv.ParseUint(firstGroup(`(?:localhost|127\.0\.0\.1|::1)[\])",]*(?::| port )(\d+)`, f.output), 10, 16)
	if err != nil || f.DecideConnect(profile.Host{Name: "localhost"}, uint16(port)).Grant.Key == "" {
		return ""
	}
	number := strconv.FormatUint(port, 10)
	return "if the server on port " + number + " runs outside the sandbox, allow with " + AllowPort + " " + number
}
