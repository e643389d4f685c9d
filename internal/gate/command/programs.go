package command

import "strings"

// grammar is what sbx knows of how a program, or one of its subcommands, reads
// its arguments. It need not be complete: where an option that is not listed
// makes a line ambiguous, a rule that may match asks.
type grammar struct {
	// flags are options without a value, and valued those with one. Spaces
	// separate options, and | the spellings of one.
	flags, valued string
	traits        trait

	// runs lists the valued options whose value is a program to run.
	runs string
	// own lists the subcommands of a runner that are not programs to run.
	own string
}

type trait uint8

const (
	// subcommands: the first operand names what to do.
	subcommands trait = 1 << iota
	// optionsFirst: options after the first operand belong to that operand, as
	// -c does in "python app.py -c".
	optionsFirst
	// anyOrder: the operands are a set, as the files of rm are.
	anyOrder
	// longNames: -name is one option, not the four options -n -a -m -e.
	longNames
	// runner: the first operand is a program to run, or a package that holds one.
	runner
	// runsScripts: a runner's first operand may also name a script of the project.
	// That is likely when no operand follows, as in "yarn format".
	runsScripts
	// namesPlace: a runner's first operand says where to run, and the program follows.
	namesPlace
	// afterDashes: a runner's program follows "--".
	afterDashes
)

func (g grammar) is(t trait) bool { return g.traits&t != 0 }

// commonFlags take no value in nearly every program that has them.
const commonFlags = "--verbose --quiet --silent --debug --force --yes --dry-run --help --version --all --recursive --global --offline"

const (
	npmValued    = "-C|--prefix -w|--workspace --registry --userconfig --cache --loglevel --otp --tag --access"
	npmFlags     = "-g|--global -s|--silent -q|--quiet -y|--yes -f|--force -d --workspaces --if-present --ignore-scripts --no"
	uvValued     = "--with -w --with-requirements --with-editable --from -p|--python --package --extra --group --env-file --index --index-url"
	uvFlags      = "--frozen --locked --isolated --active --all-extras --all-groups --all-packages --dev -m|--module -q -v"
	dockerValued = "-e|--env --env-file -u|--user -w|--workdir"
	dockerFlags  = "-i|--interactive -t|--tty -d|--detach --privileged"
)

// grammarOf is keyed by a program's name, or by that and its subcommands. A
// subcommand also takes the options of its parent, unless that has optionsFirst.
// It is a switch so that a run without command rules builds no table.
func grammarOf(name string) grammar {
	switch name {
	// Files.
	case "rm":
		return grammar{traits: anyOrder, flags: "-r|-R|--recursive -f|--force -v|--verbose -d|--dir -i -I"}
	case "cp", "mv", "ln":
		return grammar{flags: "-r|-R|--recursive -f|--force -v|--verbose -a|--archive -s -i -n -p -u", valued: "-t|--target-directory -S|--suffix"}
	case "chmod", "chown", "chgrp":
		return grammar{flags: "-R|--recursive -v|--verbose -f -c -h"}
	case "find", "java", "gcc", "g++", "cc", "clang", "openssl", "ffmpeg", "xcodebuild", "pwsh":
		return grammar{traits: longNames}
	case "sed":
		return grammar{flags: "-i|--in-place -n -E -r -s -z", valued: "-e|--expression -f|--file"}
	case "curl":
		return grammar{
			flags:  "-s|--silent -S -f|--fail -L|--location -k|--insecure -v -i -I -O",
			valued: "-X|--request -H|--header -d|--data -o|--output -T|--upload-file -F|--form -u|--user -A -w -m -x",
		}
	case "make":
		return grammar{traits: anyOrder, flags: "-s -k -n -B", valued: "-C|--directory -f|--file -I -o -W"}

	// Version control.
	case "git":
		return grammar{traits: optionsFirst, flags: "-p|--paginate -P --bare", valued: "-C -c --git-dir --work-tree --namespace --config-env"}
	case "git push":
		return grammar{flags: "-f|--force -d|--delete -u|--set-upstream -n|--dry-run -q -v --tags --mirror --force-with-lease", valued: "-o|--push-option --repo"}
	case "git commit":
		return grammar{flags: "-a|--all -n|--no-verify -s -q -v --amend", valued: "-m|--message -F|--file -C -c --author --date"}
	case "git clean":
		return grammar{flags: "-f|--force -n|--dry-run -d -x -X -q -i", valued: "-e|--exclude"}
	case "git checkout", "git switch":
		return grammar{flags: "-f|--force -q", valued: "-b -B -c -C"}
	case "git branch", "git tag":
		return grammar{flags: "-d|--delete -f|--force -D -a -r -v", valued: "--message --sort --format"}
	case "git log":
		return grammar{flags: "-p --oneline", valued: "--grep --author -S -G -n"}
	case "git stash":
		return grammar{flags: "-u -q -k -p", valued: "-m|--message"}
	case "gh":
		return grammar{traits: subcommands, valued: "-R|--repo --title --body"}

	// Clusters, clouds and containers.
	case "kubectl", "oc":
		return grammar{
			traits: subcommands, flags: "-A|--all-namespaces --insecure-skip-tls-verify",
			valued: "-n|--namespace --context --cluster --kubeconfig --user --as --as-group --token -s|--server --request-timeout -v|--v -l|--selector -o|--output",
		}
	case "helm":
		return grammar{traits: subcommands, valued: "-n|--namespace --kube-context --kubeconfig"}
	case "docker", "podman":
		return grammar{traits: subcommands | optionsFirst, flags: "-D|--debug --tls --tlsverify", valued: "-H|--host -c|--context --config -l|--log-level"}
	case "docker compose", "podman compose", "docker-compose":
		return grammar{traits: subcommands | optionsFirst, valued: "-f|--file -p|--project-name --profile --env-file --project-directory"}
	case "docker compose down", "podman compose down", "docker-compose down":
		return grammar{flags: "-v|--volumes"}
	case "docker run", "podman run":
		return grammar{traits: optionsFirst, flags: dockerFlags + " --rm --init", valued: dockerValued + " -v|--volume -p|--publish --name --network|--net --mount --entrypoint --platform"}
	case "docker exec", "podman exec":
		return grammar{traits: optionsFirst, flags: dockerFlags, valued: dockerValued}
	case "docker rm", "docker rmi", "docker system", "podman rm", "podman rmi", "podman system":
		return grammar{flags: "-f|--force -a|--all"}
	case "terraform", "tofu", "terragrunt":
		return grammar{traits: subcommands | longNames, flags: "-auto-approve -destroy -no-color", valued: "-var -var-file -target"}
	case "aws":
		return grammar{traits: subcommands, valued: "--profile --region --endpoint-url --output --query --color"}
	case "gcloud":
		return grammar{traits: subcommands, flags: "-q|--quiet", valued: "--project --account --configuration --format --verbosity"}
	case "pulumi":
		return grammar{traits: subcommands, flags: "-y|--yes", valued: "-C|--cwd -s|--stack"}
	case "systemctl":
		return grammar{traits: subcommands, flags: "--user --system --now -q", valued: "-H|--host -M|--machine -t|--type"}
	case "prisma":
		return grammar{traits: subcommands, flags: "-f|--force", valued: "--schema --config"}

	// Package managers.
	case "apt", "apt-get":
		return grammar{traits: subcommands, flags: "-y|--yes -q|--quiet", valued: "-o|--option -t -c"}
	case "cargo":
		return grammar{traits: subcommands, flags: "-q -v --locked --frozen", valued: "-C -Z --config --color"}
	case "go":
		return grammar{traits: subcommands | longNames, valued: "-C -tags -ldflags -gcflags -mod"}
	case "pip":
		return grammar{traits: subcommands, flags: "-q -v -U|--upgrade --user --isolated", valued: "--python --proxy --cache-dir --log -r|--requirement"}
	case "npm":
		return grammar{traits: subcommands, flags: npmFlags, valued: npmValued}
	case "uv":
		return grammar{traits: subcommands, flags: "-q -v -n", valued: "--directory --project --config-file --cache-dir --color"}
	case "poetry", "pdm":
		return grammar{traits: subcommands, flags: "-q -v -n", valued: "-C|--directory -P|--project -p"}

	// Runners.
	case "npx", "npm exec", "npm x", "pnpx", "bunx", "bun x":
		return grammar{traits: runner | optionsFirst, flags: npmFlags + " --bun", valued: npmValued + " -p|--package -c|--call", runs: "-c"}
	case "pnpm":
		return grammar{
			traits: subcommands | runner | runsScripts, flags: "-r|--recursive -w|--workspace-root -g|--global -s|--silent -c|--shell-mode --parallel --stream",
			valued: "-C|--dir -F|--filter --package --reporter",
			own:    "add audit config create deploy env import init install link list ls pack patch publish rebuild remove rm run setup start store test unlink update why",
		}
	case "yarn":
		return grammar{
			traits: subcommands | runner | runsScripts, flags: "-s|--silent -q -T -B", valued: "--cwd -p|--package",
			own: "add audit cache config create global import info init install link list login npm pack patch publish remove set start test unlink upgrade why",
		}
	case "bun":
		return grammar{
			traits: subcommands | runner | runsScripts, flags: "-b|--bun --watch --hot", valued: "--cwd -F|--filter --env-file -e|--eval -p|--print",
			own: "add audit build create info init install link patch pm publish remove rm test unlink update upgrade why",
		}
	case "uv run", "uv tool run", "uvx":
		return grammar{traits: runner | optionsFirst, flags: uvFlags, valued: uvValued + " --directory --project"}
	case "pipx run":
		return grammar{traits: runner | optionsFirst, valued: "--spec --python --index-url --pip-args"}
	case "conda run", "mamba run", "micromamba run", "pixi run":
		return grammar{traits: runner | optionsFirst, flags: "--live-stream", valued: "-n|--name -p|--prefix -e|--environment --cwd"}
	case "deno run":
		return grammar{traits: runner | optionsFirst, flags: "-A|--allow-all --allow-env --allow-net --allow-read --allow-write --allow-run", valued: "-c|--config"}
	case "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx", "corepack", "cross-env",
		"poetry run", "pipenv run", "pdm run", "hatch run", "rye run", "bundle exec", "composer exec",
		"go run", "go tool", "dotnet tool run", "asdf exec", "rbenv exec", "pyenv exec", "volta run", "xcrun":
		return grammar{traits: runner | optionsFirst}
	case "yarn run", "bun run":
		return grammar{traits: runner | optionsFirst | runsScripts}
	case "yarn workspace":
		return grammar{traits: runner | optionsFirst | runsScripts | namesPlace}
	case "direnv exec", "rustup run":
		return grammar{traits: runner | optionsFirst | namesPlace}
	case "mise exec", "mise x", "dotenv", "dotenvx run", "doppler run", "op run", "aws-vault exec":
		return grammar{traits: runner | optionsFirst | afterDashes}

	// Interpreters, and other programs that hand their arguments on.
	case "python", "py", "pypy":
		return grammar{traits: optionsFirst, flags: "-u -B -E -I -O -P -S -s -q -v -b -i -3", valued: "-m -c -W -X", runs: "-m"}
	case "node":
		return grammar{traits: optionsFirst, valued: "-e|--eval -p|--print -r|--require --import"}
	case "sh", "bash", "dash", "zsh", "ksh":
		return grammar{traits: optionsFirst, flags: "-c -e -u -x -l -i -n -s", valued: "-o -O"}
	case "sudo", "doas":
		return grammar{traits: optionsFirst, flags: "-E -H -n -S -b -k -i|--login -s|--shell", valued: "-u|--user -g|--group -D|--chdir -p"}
	case "perl", "ruby", "php", "ssh", "env", "xargs", "timeout", "time", "nice", "nohup", "watch", "exec", "command":
		return grammar{traits: optionsFirst}
	}
	return grammar{}
}

// family drops the version from a name such as python3.12.
func family(program string) string { return strings.TrimRight(program, "0123456789.") }

// packageProgram returns the program that a package such as prisma@5,
// npm:prisma or ruff==0.6 is named after.
func packageProgram(w word) word {
	name := strings.TrimPrefix(w.text, "npm:")
	end := 0
	if name != "" {
		end = 1 + strings.IndexAny(name[1:], "@=<>[") // a leading @ starts a scope
	}
	switch {
	case end > 0 && (w.known || len(w.text)-len(name)+end <= w.head):
		return word{text: name[:end], known: true}
	case w.known:
		return word{text: name, known: true}
	}
	return w
}
