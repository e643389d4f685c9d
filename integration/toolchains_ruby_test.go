package integration

import (
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func TestBundler(t *testing.T) {
	toolchainHosts(t, func(t *testing.T, w *harness.World) {
		w.Need("gem", "bundle")
		w.Write("~/leaf/leaf.gemspec", `Gem::Specification.new("leaf", "1") { |s| s.summary = s.author = "x"; s.files = ["lib/leaf.rb"] }`)
		w.Write("~/leaf/lib/leaf.rb", `puts "from leaf"`)
		w.In("~/leaf").Bare("gem", "build", "leaf.gemspec").OK()
		gem := w.Read("~/leaf/leaf-1.gem")
		info := fmt.Sprintf("---\n1 |checksum:%x\n", sha256.Sum256([]byte(gem)))
		online := (&mockRegistry{files: map[string]string{
			"/versions": fmt.Sprintf("created_at: 2020-01-01T00:00:00Z\n---\nleaf 1 %x\n", md5.Sum([]byte(info))), "/info/leaf": info, "/gems/leaf-1.gem": gem,
		}}).allowed(t, w)
		w.Write("~/.bundle/config", "---\nBUNDLE_MIRROR__ALL: \"http://"+registryHost+"/\"\nBUNDLE_GEMS__EXAMPLE__COM: \"me:sesame\"\nBUNDLE_DISABLE_VERSION_CHECK: \"true\"\n")
		w.Write("Gemfile", "source 'https://gems.invalid'\ngem 'leaf'\n")

		online.Sh(`bundle install >&2 && cat "$BUNDLE_USER_CONFIG" >&2 && bundle exec ruby -rleaf -e ''`).OK().StdoutIs("from leaf\n").Lacks("sbx:", "sesame")
		w.Bare("ruby", "-rleaf", "-e", "").Fails()

		w.Sbx("cache", "prune", "--all").OK()
		w = w.WithEnv("GEM_HOME=" + w.Path("~/gems"))
		w.Bare("gem", "install", "--local", "-N", w.Path("~/leaf/leaf-1.gem")).OK()
		host := w.Snapshot("~/gems")
		w.Sh(`bundle install >&2 && bundle exec ruby -rleaf -e ''`).OK().StdoutIs("from leaf\n").Lacks("sbx:")
		host.WantUnchanged()
	})
}
