package toolchain

func configureDotnet(s *setup) {
	if packages := s.readable("$NUGET_PACKAGES"); packages != "" && packages != s.env["NUGET_PACKAGES"] {
		s.extend("NUGET_FALLBACK_PACKAGES", ";", packages)
	}
	// NuGet looks for the user's settings below DOTNET_CLI_HOME.
	const name = "dotnet/.nuget/NuGet/NuGet.Config"
	if config := s.readable("~/.nuget/NuGet/NuGet.Config"); config != "" {
		s.relink(config, name)
	} else {
		s.unlink(name)
	}
}
