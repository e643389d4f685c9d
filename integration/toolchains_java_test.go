package integration

import (
	"net/url"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// bareJava gives an unsandboxed JVM the scratch home and the mock's proxy.
func bareJava(t *testing.T, w *harness.World) *harness.World {
	proxy, err := url.Parse(w.Getenv("http_proxy"))
	if err != nil {
		t.Fatal(err)
	}
	return w.WithEnv("JAVA_TOOL_OPTIONS=-Duser.home=" + w.Home + " -Dhttp.proxyHost=" + proxy.Hostname() + " -Dhttp.proxyPort=" + proxy.Port() +
		" -Daether.connector.http.useSystemProperties=true")
}

func TestMavenUsesTheUsersMirrorAndDownloads(t *testing.T) {
	const coordinates = "<groupId>example</groupId><artifactId>parent</artifactId><version>1</version>"
	const parent = "/example/parent/1/parent-1.pom"
	files := map[string]string{parent: "<project><modelVersion>4.0.0</modelVersion>" + coordinates + "<packaging>pom</packaging></project>"}
	for _, tool := range []string{"system", "maven3.9"} {
		t.Run(tool, func(t *testing.T) {
			toolchainHosts(t, func(t *testing.T, w *harness.World) {
				if tool != "system" {
					slowToolchain(t)
					w = withTool(t, w, tool)
				}
				w.Need("mvn")
				w.Write("pom.xml", "<project><modelVersion>4.0.0</modelVersion><parent>"+coordinates+"</parent><artifactId>app</artifactId></project>")
				w.Write("~/.m2/settings.xml", `<settings><servers><server><id>other</id><password>sesame</password></server></servers>
					<mirrors><mirror><id>maven-default-http-blocker</id><mirrorOf>*</mirrorOf><url>http://`+registryHost+"</url></mirror></mirrors></settings>")
				online := (&mockRegistry{files: files}).allowed(t, w)

				host := w.Snapshot("~/.m2")
				online.Sh(`mvn -B validate && cat "$SBX_CACHE"/support/*/settings.xml`).OK().StdoutHas("Downloaded from", "<mirror>").Lacks("sbx:", "sesame")
				host.WantUnchanged()

				w.BareSh("mv ~/.cache/sbx/*/*/data/m2/repository ~/.m2").OK()
				host = w.Snapshot("~/.m2")
				w.Exec("mvn", "-B", "--offline", "validate").OK().Lacks("sbx:")
				host.WantUnchanged()
			})
		})
	}
}

// Gradle's single-use daemon may still be exiting when the build ends, and sbx
// then says that it ended it. So only denials count here.
func TestGradle(t *testing.T) {
	slowToolchain(t)
	files := map[string]string{
		"/example/leaf/1/leaf-1.pom": "<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>leaf</artifactId><version>1</version></project>",
		"/example/leaf/1/leaf-1.jar": registryZip(map[string]string{"greeting": "from leaf\n"}),
	}
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w = withTool(t, w, "gradle")
		w.Need("javac", "jar")
		w.Write("settings.gradle", "")
		w.Write("build.gradle", `plugins { id 'application' }
			repositories { maven { url = 'http://`+registryHost+`'; allowInsecureProtocol = true } }
			dependencies { implementation 'example:leaf:1' }
			application { mainClass = 'App' }`)
		w.Write("src/main/java/App.java", `public class App { public static void main(String[] args) throws Exception {
			App.class.getResourceAsStream("/greeting").transferTo(System.out); }}`)
		online := (&mockRegistry{files: files}).allowed(t, w)

		online.Exec("gradle", "-q", "run").OK().StdoutIs("from leaf\n").Lacks("sbx: denied")
		w.WantAbsent("~/.gradle")

		// The host downloads a distribution through the wrapper, and the dependency.
		bare := bareJava(t, online)
		bare.BareSh(`home=$(dirname "$(dirname "$(readlink -f "$(command -v gradle)")")") && jar cfM0 ~/dist.zip -C "${home%/*}" "${home##*/}" &&
			gradle --no-daemon -q wrapper --gradle-distribution-url "file://$HOME/dist.zip"`).OK()
		bare.BareSh("./gradlew --no-daemon -q run && rm -r ~/dist.zip build").OK()
		w.Sbx("cache", "prune", "--all").OK()
		host := w.Snapshot("~/.gradle")
		w.Exec("./gradlew", "--offline", "-q", "run").OK().StdoutIs("from leaf\n").Lacks("sbx: denied")
		host.WantUnchanged()
	})
}
