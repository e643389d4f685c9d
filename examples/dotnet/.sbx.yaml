# A .NET project.
version: 1
filesystem:
  denyRead: [./appsettings.Production.json]
network:
  allowedDomains:
    - nuget.example.com # "sbx init --print" names your package sources
commands:
  ask: [dotnet nuget push]
probes:
  - {read: ~/.nuget/NuGet/NuGet.Config, expect: deny}
  - {write: ./obj, expect: allow}
