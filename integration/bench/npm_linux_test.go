package bench

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

// npmCI installs 17,000 files of 4 KiB from 340 packages, which are archives in the project.
func npmCI(t *testing.T, w *harness.World) comparison {
	const packages, filesEach = 340, 50
	w.Need("npm")
	dependencies := map[string]string{}
	for i := range scaled(packages) {
		name := fmt.Sprint("package-", i)
		w.Write("archives/"+name+".tgz", npmPackage(t, name, filesEach))
		dependencies[name] = "file:archives/" + name + ".tgz"
	}
	list, err := json.Marshal(dependencies)
	must(t, err)
	w.Write("package.json", fmt.Sprintf(`{"name": "app", "version": "1.0.0", "dependencies": %s}`, list))
	// One cache for both forms: in the sandbox the default is another.
	options := []string{"--offline", "--no-audit", "--no-fund", "--no-update-notifier", "--cache", w.Path("cache")}
	w.Bare(append([]string{"npm", "install"}, options...)...).OK()
	w.BareSh("find node_modules -type f -path '*/package-*/*' | wc -l").OK().StdoutIs(fmt.Sprintln(scaled(packages) * filesEach))
	return againstBare(job{args: append([]string{"npm", "ci"}, options...)}, "rm -rf node_modules && sync -f .")
}

func npmPackage(t *testing.T, name string, files int) string {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	add := func(path, content string) {
		must(t, archive.WriteHeader(&tar.Header{Name: "package/" + path, Mode: 0o644, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		must(t, err)
	}
	add("package.json", fmt.Sprintf(`{"name": %q, "version": "1.0.0"}`, name))
	for i := range files - 1 {
		add(fmt.Sprintf("lib/%d/%d.js", i/10, i), strings.Repeat("exports.a = 1;\n\n", 4*kibibyte/16))
	}
	must(t, errors.Join(archive.Close(), compressed.Close()))
	return packed.String()
}
