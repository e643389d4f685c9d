package checkpoint

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Finding is a change that deserves a second look.
type Finding struct {
	// Kind is test, ci, build, lockfile, migration, executable, symlink,
	// repository, ignore, ignored, protected, unsaved, damaged or head.
	Kind string `json:"kind"`
	Path string `json:"path,omitempty"`
	Text string `json:"text"`
}

// role is a kind of file, known by its name or by a directory that holds it.
type role struct {
	kind, noun string
	// names are globs. dirs are matched in lower case, at any depth.
	names, dirs string
}

// roles are tried in order, and the first that fits a path decides.
var roles = [...]role{
	{
		kind: "ci", noun: "CI configuration",
		names: ".gitlab-ci.y*ml .travis.yml Jenkinsfile* azure-pipelines*.y*ml bitbucket-pipelines.yml .drone.yml .woodpecker.y*ml " +
			"appveyor.yml .appveyor.yml cloudbuild.y*ml buildspec.y*ml action.y*ml .pre-commit-config.yaml CODEOWNERS codecov.yml",
		dirs: ".github/workflows .github/actions .circleci .buildkite .gitlab .ci ci .woodpecker .forgejo .gitea",
	},
	{
		kind: "lockfile", noun: "lockfile",
		names: "*.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json *.lock.hcl npm-shrinkwrap.json go.sum go.work.sum Package.resolved pylock*.toml",
	},
	{
		kind: "build", noun: "build script",
		names: "[Mm]akefile GNUmakefile Makefile.* *.mk CMakeLists.txt *.cmake meson.build configure configure.ac [Jj]ustfile Taskfile.y*ml " +
			"package.json .npmrc .yarnrc* go.mod go.work Cargo.toml build.rs setup.py setup.cfg pyproject.toml requirements*.txt Pipfile noxfile.py " +
			"Gemfile Rakefile *.gemspec pom.xml *.gradle *.gradle.kts gradlew mvnw build.xml build.sbt *.csproj *.fsproj *.sln Directory.Build.* " +
			"composer.json mix.exs Package.swift BUILD *.bazel *.bzl WORKSPACE build.zig flake.nix build.sh install.sh " +
			"Dockerfile* Containerfile docker-compose*.y*ml compose.y*ml webpack.config.* vite.config.* rollup.config.*",
	},
	{kind: "testconfig", noun: "test configuration", names: "conftest.py pytest.ini tox.ini jest.config.* vitest.config.* playwright.config.* .mocharc* phpunit.xml* .rspec"},
	{
		kind: "test", noun: "existing test",
		names: "*_test.* *_tests.* test_* test.* tests.* *.test.* *.spec.* *_spec.* *?Test.* *?Tests.* *Spec.scala *.snap *.golden *.bats *.feature",
		dirs:  "test tests __tests__ __snapshots__ spec testdata e2e",
	},
	{kind: "migration", noun: "migration", names: "V[0-9]*__*.sql *.up.sql *.down.sql", dirs: "migrations migration migrate alembic/versions db/changelog"},
	{kind: "ignore", noun: "ignore rules, which later checkpoints follow,", names: ".gitignore"},
}

func (r *role) fits(file string) bool {
	dir, name := path.Split(file)
	for glob := range strings.FieldsSeq(r.names) {
		if matched, _ := path.Match(glob, name); matched {
			return true
		}
	}
	dir = "/" + strings.ToLower(dir)
	for want := range strings.FieldsSeq(r.dirs) {
		if strings.Contains(dir, "/"+want+"/") {
			return true
		}
	}
	return false
}

func review(diffs []difference, policy fence, headBefore, headAfter Head) []Finding {
	findings := []Finding{}
	if headBefore != headAfter {
		findings = append(findings, Finding{Kind: "head", Text: fmt.Sprintf("HEAD moved from %s to %s", headBefore, headAfter)})
	}
	for _, d := range diffs {
		d.review(policy, func(kind, text string) { findings = append(findings, Finding{kind, d.path, text}) })
	}
	return findings
}

func (d difference) review(policy fence, found func(kind, text string)) {
	verb := strings.Replace(d.status(), "modified", "changed", 1)
	switch {
	case d.path == dotGit:
		found("repository", "repository "+verb)
		return
	case isGitDir(d.path):
		found("repository", "nested repository "+verb)
		return
	}
	if at := slices.IndexFunc(roles[:], func(r role) bool { return r.fits(d.path) }); at >= 0 && d.involvesFile() {
		if r := roles[at]; r.kind != "test" || d.before.kind != absent {
			found(strings.TrimSuffix(r.kind, "config"), r.noun+" "+verb)
		}
	}
	if d.after.executable() && !d.before.executable() {
		found("executable", "new executable")
	}
	if d.after.kind == symlink {
		found("symlink", "symbolic link "+verb)
	}
	if d.before.kind == unsaved || d.after.kind == unsaved {
		found("unsaved", "too large or unreadable, so there is no copy")
	}
	if policy.protects(d.path) {
		found("protected", "protected path "+verb)
	}
}

func (d difference) involvesFile() bool {
	return d.before.kind != absent && !d.before.isDir() || d.after.kind != absent && !d.after.isDir()
}

func (n node) executable() bool { return (n.kind == file || n.kind == unsaved) && n.mode&0o111 != 0 }
