package toolchain

import (
	"archive/zip"
	"encoding/xml"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

const (
	mavenDownloads    = "~/.m2/repository"
	mavenSettingsFile = "~/.m2/settings.xml"
	// hostRepository is the ID under which Maven knows the host's downloads.
	hostRepository = "sbx-host"
)

// mavenSettings is the part of settings.xml that says where to download from.
type mavenSettings struct {
	XMLName        xml.Name       `xml:"settings"`
	Offline        string         `xml:"offline,omitempty"`
	Mirrors        []mavenMirror  `xml:"mirrors>mirror"`
	Profiles       []mavenProfile `xml:"profiles>profile"`
	ActiveProfiles []string       `xml:"activeProfiles>activeProfile"`
}

type mavenMirror struct {
	ID       string `xml:"id"`
	MirrorOf string `xml:"mirrorOf"`
	URL      string `xml:"url"`
	Blocked  string `xml:"blocked,omitempty"`
}

type mavenProfile struct {
	ID                 string            `xml:"id"`
	ActiveByDefault    bool              `xml:"activation>activeByDefault"`
	Repositories       []mavenRepository `xml:"repositories>repository"`
	PluginRepositories []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID        string       `xml:"id"`
	URL       string       `xml:"url"`
	Releases  *mavenPolicy `xml:"releases"`
	Snapshots *mavenPolicy `xml:"snapshots"`
}

type mavenPolicy struct {
	Enabled        string `xml:"enabled,omitempty"`
	UpdatePolicy   string `xml:"updatePolicy,omitempty"`
	ChecksumPolicy string `xml:"checksumPolicy,omitempty"`
}

// configureMaven gives Maven a home whose settings have the user's mirrors and
// repositories without their credentials. Maven 3.8 has no other way to be given
// settings, and no read-only local repository: it gets the host's as a remote one.
func configureMaven(s *setup) {
	content, downloads := s.copyable(mavenSettingsFile), s.readable(mavenDownloads)
	// mvn splits MAVEN_OPTS at every space.
	if content == "" && downloads == "" || s.readable(mavenSettingsFile) != "" || strings.ContainsAny(s.cacheDir(""), " \t\n*?[") {
		return
	}
	if strings.Contains(s.env["MAVEN_OPTS"], "-Duser.home=") {
		return
	}
	var settings mavenSettings
	parseXML(content, &settings)
	settings.dropKeysInURLs()
	if downloads != "" {
		settings.addHostRepository(downloads)
	}
	if file := s.supportFile("settings.xml", formatXML(settings)); file != "" {
		s.relink(file, "m2-home/.m2/settings.xml")
		if toolchains := s.readable("~/.m2/toolchains.xml"); toolchains != "" {
			s.relink(toolchains, "m2-home/.m2/toolchains.xml")
		} else {
			s.unlink("m2-home/.m2/toolchains.xml")
		}
		s.extend("MAVEN_OPTS", " ", "-Duser.home="+s.cacheDir("m2-home"), "-Daether.offline.protocols=file")
	}
}

func (settings *mavenSettings) dropKeysInURLs() {
	settings.Mirrors = slices.DeleteFunc(settings.Mirrors, func(mirror mavenMirror) bool { return hasKeyInURL(mirror.URL) })
	hasKey := func(repository mavenRepository) bool { return hasKeyInURL(repository.URL) }
	for i := range settings.Profiles {
		profile := &settings.Profiles[i]
		profile.Repositories = slices.DeleteFunc(profile.Repositories, hasKey)
		profile.PluginRepositories = slices.DeleteFunc(profile.PluginRepositories, hasKey)
	}
}

func (settings *mavenSettings) addHostRepository(dir string) {
	for i := range settings.Mirrors {
		settings.Mirrors[i].MirrorOf = "!" + hostRepository + "," + strings.TrimSpace(settings.Mirrors[i].MirrorOf)
	}
	// Activating one profile would turn off those that are active by default.
	if len(settings.ActiveProfiles) == 0 {
		for _, profile := range settings.Profiles {
			if profile.ActiveByDefault {
				settings.ActiveProfiles = append(settings.ActiveProfiles, profile.ID)
			}
		}
	}
	policy := &mavenPolicy{UpdatePolicy: "always", ChecksumPolicy: "ignore"}
	host := []mavenRepository{{hostRepository, (&url.URL{Scheme: "file", Path: dir}).String(), policy, policy}}
	// The last profile's repositories are asked first.
	settings.Profiles = append(settings.Profiles, mavenProfile{ID: hostRepository, Repositories: host, PluginRepositories: host})
	settings.ActiveProfiles = append(settings.ActiveProfiles, hostRepository)
}

// mavenRegistries reads the user's mirrors, or else the repository that the
// installed Maven comes with. Asking mvn would make it download a plugin.
func mavenRegistries(t *Tools) []string {
	var settings mavenSettings
	parseXML(t.believe(t.expand(mavenSettingsFile)), &settings)
	var urls []string
	for _, mirror := range settings.Mirrors {
		urls = append(urls, mirror.URL)
	}
	if len(urls) == 0 {
		urls = t.mavenCentral()
	}
	for _, profile := range settings.Profiles {
		for _, repository := range append(profile.Repositories, profile.PluginRepositories...) {
			urls = append(urls, repository.URL)
		}
	}
	return urlsIn(strings.Join(urls, " "))
}

// mavenCentral reads the POM that every project inherits from.
func (t *Tools) mavenCentral() []string {
	home := filepath.Dir(filepath.Dir(t.resolve(t.lookPath("mvn"))))
	for _, lib := range []string{home + "/lib", home + "/libexec/lib"} {
		jars, _ := filepath.Glob(lib + "/maven-model-builder*.jar")
		for _, jar := range jars {
			var pom struct {
				Repositories []string `xml:"repositories>repository>url"`
			}
			if t.resolve(jar) != "" && xml.Unmarshal(readZipped(jar, "org/apache/maven/model/pom-4.0.0.xml"), &pom) == nil {
				return pom.Repositories
			}
		}
	}
	return nil
}

func readZipped(archive, name string) []byte {
	reader, err := zip.OpenReader(archive)
	if err != nil {
		return nil
	}
	defer func() { _ = reader.Close() }()
	content, _ := fs.ReadFile(reader, name)
	return content
}
