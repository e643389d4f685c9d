package integration

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

const leafWheel = "/leaf-1.0-py3-none-any.whl"

func pythonIndex() map[string]string {
	wheel := registryZip(map[string]string{
		"leaf.py":                     "print('from leaf')\n",
		"leaf-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: leaf\nVersion: 1.0\n",
		"leaf-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"leaf-1.0.dist-info/RECORD":   "",
	})
	return map[string]string{
		"/simple/leaf/": fmt.Sprintf(`<!DOCTYPE html><html><a href="%s#sha256=%x">%s</a></html>`, leafWheel, sha256.Sum256([]byte(wheel)), leafWheel[1:]),
		leafWheel:       wheel,
	}
}

func TestPython(t *testing.T) {
	files := pythonIndex()
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w.Need("python3")
		if w.Bare("python3", "-c", "import ensurepip").Code != 0 {
			harness.Skip(t, "python3-venv is not installed")
		}
		w.Write("~/.config/pip/pip.conf", "[global]\nindex-url = https://"+registryHost+"/simple\n")
		(&mockRegistry{files: files}).allowed(t, w).
			Sh("python3 -m venv .venv && .venv/bin/pip install -q leaf && .venv/bin/python -c 'import leaf'").OK().StdoutIs("from leaf\n").Quiet()
		w.WantAbsent("~/.cache/pip")

		w.Write("~/wheels"+leafWheel, files[leafWheel])
		w.Write("~/.config/pip/pip.conf", "[global]\nno-index = true\nfind-links = "+w.Path("~/wheels")+"\n")
		w.Exec(".venv/bin/pip", "install", "--force-reinstall", "leaf").OK().StdoutHas("Successfully installed").Quiet()
	})
}

const pythonProject = "[project]\nname = \"app\"\nversion = \"1\"\nrequires-python = \">=3.9\"\ndependencies = [\"leaf\"]\n"

func TestUv(t *testing.T) {
	slowToolchain(t)
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w = withTool(t, w, "uv").WithEnv("UV_PYTHON_DOWNLOADS=never")
		w.Need("python3")
		w.Write("pyproject.toml", pythonProject)
		w.Write("~/.config/uv/uv.toml", "[[index]]\nurl = \"http://"+registryHost+"/simple\"\ndefault = true\n")
		online := (&mockRegistry{files: pythonIndex()}).allowed(t, w)
		online.Exec("uv", "run", "python", "-c", "import leaf").OK().StdoutIs("from leaf\n").Lacks("sbx:", "warning")
		w.WantAbsent("~/.cache/uv")

		online.BareSh("rm -r .venv && uv sync").OK()
		w.Sbx("cache", "prune", "--all").OK()
		w.Exec("uv", "run", "python", "-c", "import leaf").OK().StdoutIs("from leaf\n").Quiet()
	})
}

func TestPoetry(t *testing.T) {
	slowToolchain(t)
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w = withTool(t, w, "poetry")
		w.Need("python3")
		w.Write("pyproject.toml", pythonProject+"[tool.poetry]\npackage-mode = false\n[[tool.poetry.source]]\nname = \"mock\"\nurl = \"http://"+registryHost+"/simple\"\n")
		w.Write("~/.config/pypoetry/config.toml", "[virtualenvs]\nin-project = true\n")
		w.Write("~/.config/pypoetry/auth.toml", "[pypi-token]\npypi = \"sesame\"\n")
		online := (&mockRegistry{files: pythonIndex()}).allowed(t, w)
		online.Sh("poetry install >&2 && poetry run python -c 'import leaf'").OK().StdoutIs("from leaf\n").Lacks("sbx:")
		w.Exec(".venv/bin/python", "-c", "import leaf").OK().StdoutIs("from leaf\n")
		w.WantAbsent("~/.cache/pypoetry")
		w.Sh(`cat ~/.config/pypoetry/auth.toml "$POETRY_CONFIG_DIR/auth.toml"`).Fails().Lacks("sesame")
	})
}
