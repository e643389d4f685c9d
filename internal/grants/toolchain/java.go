package toolchain

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
)

const gradleDownloads = "$GRADLE_USER_HOME/caches"

// configureJava uses system properties, since the JVM reads neither the proxy
// variables nor TMPDIR. Of two settings of a property, the later one wins.
func configureJava(s *setup) {
	var options []string
	set := func(name, value string) {
		if strings.ContainsAny(value, " \t'") {
			value = `"` + value + `"`
		}
		options = append(options, "-D"+name+"="+value)
	}
	if host, port, err := net.SplitHostPort(s.Proxy); err == nil {
		for _, scheme := range []string{"http", "https"} {
			set(scheme+".proxyHost", host)
			set(scheme+".proxyPort", port)
		}
		set("http.nonProxyHosts", strings.Join(append([]string{"localhost", "127.*", "[::1]"}, s.Direct...), "|"))
		// The JVM dials 127.0.0.1 through an IPv6 socket, which Seatbelt does not take for loopback.
		if runtime.GOOS == "darwin" && !strings.Contains(s.env["JAVA_TOOL_OPTIONS"], "java.net.preferIPv4Stack=") {
			set("java.net.preferIPv4Stack", "true")
		}
		set("aether.connector.http.useSystemProperties", "true")
	}
	if s.TempDir != "/tmp" {
		set("java.io.tmpdir", s.TempDir)
		options = append(options, "-XX:-UsePerfData") // always goes to /tmp
	}
	// MAVEN_OPTS would do for these, but mvn splits it at every space.
	set("maven.repo.local", s.cacheDir("m2/repository"))
	if downloads := s.readable(mavenDownloads); downloads != "" {
		set("maven.repo.local.tail", downloads)
	}
	// A daemon would only be ended with the run.
	if !strings.Contains(s.env["JAVA_TOOL_OPTIONS"], "org.gradle.daemon=") {
		set("org.gradle.daemon", "false")
	}
	s.extend("JAVA_TOOL_OPTIONS", " ", options...)
	configureMaven(s)

	if s.moved("GRADLE_USER_HOME") {
		if modules := s.readable(gradleDownloads + "/modules-2"); modules != "" && s.env["GRADLE_RO_DEP_CACHE"] == "" {
			s.env["GRADLE_RO_DEP_CACHE"] = filepath.Dir(modules)
		}
		s.linkGradleDistribution()
		if properties := s.readable("$GRADLE_USER_HOME/gradle.properties"); properties != "" {
			s.link(properties, "gradle/gradle.properties")
		} else {
			s.unlink("gradle/gradle.properties")
		}
	}
}

// linkGradleDistribution lets gradlew start without a network. The wrapper
// takes a lock beside the distribution and wants a directory there, which may be
// a link.
func (s *setup) linkGradleDistribution() {
	dists := s.readable("$GRADLE_USER_HOME/wrapper/dists")
	if dists == "" || !safefile.Exists(s.host.Workspace+"/gradlew") {
		return
	}
	markers, _ := fs.Glob(os.DirFS(dists), "*/*/*.zip.ok")
	for _, marker := range markers {
		entries, _ := os.ReadDir(dists + "/" + filepath.Dir(marker))
		for _, entry := range entries {
			if name := filepath.Dir(marker) + "/" + entry.Name(); entry.IsDir() || name == marker {
				s.link(dists+"/"+name, "gradle/wrapper/dists/"+name)
			}
		}
	}
}
