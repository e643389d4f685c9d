package integration

import (
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// The projects use no SDK, which keeps this quick: it is MSBuild's own worker
// processes that talk through sockets in /tmp. They may still be exiting when the
// build ends, which sbx then mentions.
func TestMSBuildWorkers(t *testing.T) {
	harness.EachHost(t, func(_ *testing.T, w *harness.World) {
		w.Need("dotnet")
		w.Write("all.proj", `<Project><Target Name="Build"><MSBuild Projects="a.proj;b.proj" BuildInParallel="true"/></Target></Project>`)
		for _, name := range []string{"a", "b"} {
			w.Write(name+".proj", `<Project><Target Name="Build"><WriteLinesToFile File="`+name+`.out" Lines="built"/></Target></Project>`)
		}
		w.Write("~/.local/share/NuGet/Migrations/1", "") // as on any host that has run dotnet
		w.WithEnv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "MSBUILDNOINPROCNODE=1").
			Exec("dotnet", "build", "--no-restore", "all.proj").OK().Lacks("sbx: denied")
		w.WantFile("a.out", "built\n")
		w.WantFile("b.out", "built\n")
	}, harness.On(harness.Full, harness.Ubuntu, harness.Docker))
}

func TestDotnetSolutionWithAPackage(t *testing.T) {
	slowToolchain(t)
	files := map[string]string{
		"/index.json":           `{"version": "3.0.0", "resources": [{"@id": "https://` + registryHost + `/flat/", "@type": "PackageBaseAddress/3.0.0"}]}`,
		"/flat/leaf/index.json": `{"versions": ["1.0.0"]}`,
		"/flat/leaf/1.0.0/leaf.1.0.0.nupkg": registryZip(map[string]string{
			"leaf.nuspec":      `<package><metadata><id>leaf</id><version>1.0.0</version><authors>x</authors><description>x</description></metadata></package>`,
			"build/leaf.props": `<Project><ItemGroup><Compile Include="$(MSBuildThisFileDirectory)Leaf.cs"/></ItemGroup></Project>`,
			"build/Leaf.cs":    `static class Leaf { public const string Text = "from leaf"; }`,
		}),
	}
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w.Need("dotnet")
		w = w.WithEnv("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", "DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=true", "MSBUILDDISABLENODEREUSE=1", "NuGetAudit=false",
			"DOTNET_SKIP_WORKLOAD_INTEGRITY_CHECK=true")
		w.Write("~/.nuget/NuGet/NuGet.Config", `<configuration><packageSources><add key="mock" value="https://`+registryHost+`/index.json"/></packageSources>
			<apikeys><add key="mock" value="sesame"/></apikeys></configuration>`)
		w.Write("all.slnx", `<Solution><Project Path="a/a.csproj"/><Project Path="b/b.csproj"/></Solution>`)
		for _, name := range []string{"a", "b"} {
			w.Write(name+"/"+name+".csproj", `<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType>
				<TargetFramework>net$(BundledNETCoreAppTargetFrameworkVersion)</TargetFramework></PropertyGroup>
				<ItemGroup><PackageReference Include="leaf" Version="1.0.0"/></ItemGroup></Project>`)
			w.Write(name+"/Program.cs", "System.Console.WriteLine(Leaf.Text);")
		}
		const build = `dotnet build >&2 && dotnet b/bin/*/*/b.dll && cat "$DOTNET_CLI_HOME/.nuget/NuGet/NuGet.Config" >&2`
		online := (&mockRegistry{files: files}).allowed(t, w)
		online.Sh(build).OK().StdoutIs("from leaf\n").Lacks("sbx: denied", "sesame")
		w.WantAbsent("~/.nuget/packages")

		online.BareSh("rm -r */bin */obj && dotnet restore -m:1").OK()
		w.Sbx("cache", "prune", "--all").OK()
		host := w.Snapshot("~/.nuget")
		w.Sh(build).OK().StdoutIs("from leaf\n").Lacks("sbx: denied")
		host.WantUnchanged()
	})
}
