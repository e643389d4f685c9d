package secrets

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/secrets/authority"
	"github.com/sbx-run/sbx/profile"
	"github.com/sbx-run/sbx/profile/access"
)

// The variables through which clients find authorities. The file of the first kind
// replaces a client's own, so it must hold the system's too.
var (
	replacingVariables = []string{
		"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO",
		"npm_config_cafile", "AWS_CA_BUNDLE", "BUNDLE_SSL_CA_CERT", "NIX_SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
	}
	addingVariables = []string{"NODE_EXTRA_CA_CERTS", "DENO_CERT"}
)

// Clients is what Configure needs to know of the command's tools.
type Clients struct {
	// MakeDir returns an empty directory that the command can read and not write.
	MakeDir func() (string, error)
	// AuthorityFiles are the bundles that the tools' own settings name.
	AuthorityFiles func() []string
}

// Configure returns the command's environment with placeholders for the secrets,
// and with the settings that make common clients trust the proxy and log in. It
// must be the last to change the environment.
func (b *Broker) Configure(environ []string, clients Clients) ([]string, error) {
	if !b.inspects() {
		return environ, nil
	}
	dir, err := clients.MakeDir()
	if err != nil {
		return nil, err
	}
	c := &configuration{Broker: b, env: map[string]string{}, files: map[string][]byte{}, dir: dir}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		c.env[name] = b.Conceal(value) // a secret is often exported under two names
	}
	if err := c.trustProxy(clients.AuthorityFiles()); err != nil {
		return nil, err
	}
	c.setPlaceholders()
	for name, content := range c.files {
		if err := safefile.Write(filepath.Join(dir, name), safefile.NewFile{Content: content, Mode: 0o400}); err != nil {
			return nil, fmt.Errorf("cannot store the proxy's certificate: %w", err)
		}
	}
	environ = nil
	for _, name := range slices.Sorted(maps.Keys(c.env)) {
		environ = append(environ, name+"="+c.env[name])
	}
	return environ, nil
}

// configuration is the making of one environment, and of the files that it names.
type configuration struct {
	*Broker
	env   map[string]string
	files map[string][]byte
	dir   string
}

func (c *configuration) file(name string, content []byte) (path string) {
	c.files[name] = content
	return filepath.Join(c.dir, name)
}

func (c *configuration) extend(name, separator, more string) {
	c.env[name] = strings.TrimPrefix(c.env[name]+separator+more, separator)
}

// take removes a variable and returns its value. npm reads its own in either case.
func (c *configuration) take(name string) (value string) {
	for _, spelling := range []string{strings.ToUpper(name), name} {
		if c.env[spelling] != "" {
			value = c.env[spelling]
		}
		delete(c.env, spelling)
	}
	return value
}

// readable returns the content of a file if the command could read it itself.
func (c *configuration) readable(path string) []byte {
	if path == "" {
		return nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(c.Profile.Dir, path)
	}
	to, err := c.Paths.Follow(path)
	if err != nil || !c.Profile.Files.Decide(access.Read, to.Path).Allowed {
		return nil
	}
	content, _ := safefile.Read(to.Path, maxBundleBytes)
	return content
}

// trustProxy adds the proxy's authority to those that the clients have, which
// they still need for the hosts whose tunnels the proxy leaves alone.
func (c *configuration) trustProxy(named []string) error {
	issuer, err := c.shared.authority()
	if err != nil {
		return err
	}
	read := func(paths, variables []string) [][]byte {
		certificates := [][]byte{issuer.Certificate()}
		for _, name := range variables {
			paths = append(paths, c.take(name))
		}
		slices.Sort(paths)
		for _, path := range slices.Compact(paths) {
			certificates = append(certificates, authority.FromPEM(c.readable(path))...)
		}
		return certificates
	}
	added := read(nil, addingVariables)
	all := distinct(slices.Concat(added, read(named, replacingVariables), c.roots.certificates))

	bundle, extra := c.file("bundle.pem", authority.PEM(all)), c.file("extra.pem", authority.PEM(added))
	for _, name := range replacingVariables {
		c.env[name] = bundle
	}
	for _, name := range addingVariables {
		c.env[name] = extra
	}
	c.extend("JAVA_TOOL_OPTIONS", " ", fmt.Sprintf(`-Djavax.net.ssl.trustStore="%s" -Djavax.net.ssl.trustStoreType=JKS -Djavax.net.ssl.trustStorePassword=%s`,
		c.file("bundle.jks", authority.JavaStore(all)), authority.JavaPassword))
	if runtime.GOOS == "darwin" {
		c.extend("GODEBUG", ",", "x509sslcertoverrideplatform=1") // or Go asks only the keychain
	}
	return nil
}

func distinct(certificates [][]byte) [][]byte {
	seen := map[string]bool{}
	return slices.DeleteFunc(certificates, func(certificate []byte) bool {
		repeated := seen[string(certificate)]
		seen[string(certificate)] = true
		return repeated
	})
}

func (c *configuration) setPlaceholders() {
	var logins []login
	for _, secret := range c.Profile.Secrets {
		values := c.named(secret.Name)
		// A variable outranks a dotenv file, so where those differ each must speak for itself.
		if delete(c.env, secret.Name); len(values) != 1 {
			continue
		}
		c.env[secret.Name] = values[0].placeholder
		for _, host := range secret.Hosts {
			logins = append(logins, loginsAt(host, values[0])...)
		}
	}
	c.logGitIn(logins)
	c.logNpmIn(logins)
	c.settleGitHubCLI()
}

// login is a placeholder for one host[:port].
type login struct{ name, authority, placeholder string }

func loginsAt(host profile.SecretHost, h held) []login {
	if host.AnyPort || host.Port == 443 {
		host.AnyPort, host.Port = false, 0
	}
	if !h.takesHeader("Authorization") {
		return nil
	}
	return []login{{h.Name, host.Domain.String(), h.placeholder}}
}

// logGitIn answers git when a server asks for a password, since git reads no
// token from the environment. Where a host has several secrets, the first is used.
func (c *configuration) logGitIn(logins []login) {
	for _, l := range slices.Backward(logins) {
		key := "'credential.https://" + l.authority + ".helper="
		helper := `!f() { test "$1" = get || return 0; grep -q ^username= || echo username=x-access-token; echo password=` + l.placeholder + `; }; f`
		// The empty value drops the user's own helpers, which would save the placeholder.
		c.extend("GIT_CONFIG_PARAMETERS", " ", key+"' "+key+helper+"'")
	}
}

// logNpmIn gives npm its token, which it reads only from an .npmrc. The user's own
// is usually closed to the command, and the one in its place has no tokens.
func (c *configuration) logNpmIn(logins []login) {
	var lines string
	for _, l := range logins {
		if strings.Contains(strings.ToUpper(l.name), "NPM") || l.name == "NODE_AUTH_TOKEN" {
			lines += "//" + l.authority + "/:_authToken=" + l.placeholder + "\n"
		}
	}
	if lines == "" {
		return
	}
	const variable = "npm_config_userconfig"
	current := cmp.Or(c.env[variable], c.env[strings.ToUpper(variable)], filepath.Join(c.Profile.Dirs.Home, ".npmrc"))
	// One that the command may read with its tokens is left to work as it is, and is not copied.
	if settings := string(c.readable(current)); !strings.Contains(settings, "_auth") && !strings.Contains(settings, "_password") {
		c.take(variable)
		c.env[variable] = c.file("npmrc", []byte(c.Conceal(settings)+"\n"+lines))
	}
}

// settleGitHubCLI gives gh settings of its own. It gives up if it may not read the
// user's, which lie beside their tokens.
func (c *configuration) settleGitHubCLI() {
	own := cmp.Or(c.env["GH_CONFIG_DIR"], filepath.Join(filepath.Dir(c.Profile.Dirs.Config), "gh"))
	if slices.ContainsFunc([]string{"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}, c.Names) &&
		!c.Profile.DecidePath(access.Read, own).Allowed {
		c.env["GH_CONFIG_DIR"] = filepath.Dir(c.file("config.yml", []byte("version: \"1\"\n"))) // or gh would write that there
		c.env["GH_NO_UPDATE_NOTIFIER"] = "1"
	}
}
