package toolchain

import (
	"io/fs"
	"os"
	"slices"
	"strings"
)

// Yarn 1 and bun keep clones of git dependencies among their downloads, and a
// clone remembers its URL, password and all.

// secretOrigin returns the URL in a clone's config if that holds a credential, or "".
func (f *finder) secretOrigin(config string) string {
	url := strings.Trim(settingValue(f.read(config), "url"), `"`)
	if holdsCredential(strings.TrimPrefix(url, "ssh://git@")) {
		return url
	}
	return ""
}

func hideBunClones(f *finder, cache string) {
	for _, name := range namesIn(cache) {
		if strings.HasSuffix(name, ".git") && f.secretOrigin(cache+"/"+name+"/config") != "" {
			f.hideCredential(cache + "/" + name)
		}
	}
}

// hideYarnClones also hides the packages made from those clones, whose metadata
// repeats the URL.
func hideYarnClones(f *finder, cache string) {
	var urls []string
	for _, name := range namesIn(cache + "/.tmp") {
		if url := f.secretOrigin(cache + "/.tmp/" + name + "/.git/config"); url != "" {
			urls = append(urls, url)
		}
	}
	if urls == nil {
		return
	}
	f.hideCredential(cache + "/.tmp")
	for _, name := range namesIn(cache) {
		if !strings.HasSuffix(name, "-integrity") && f.yarnPackageNames(cache+"/"+name, urls) { // the others are a registry's
			f.hideCredential(cache + "/" + name)
		}
	}
}

func (f *finder) yarnPackageNames(dir string, urls []string) bool {
	plain, _ := fs.Glob(os.DirFS(dir), "node_modules/*/.yarn-metadata.json")
	scoped, _ := fs.Glob(os.DirFS(dir), "node_modules/@*/*/.yarn-metadata.json")
	return slices.ContainsFunc(append(plain, scoped...), func(name string) bool {
		metadata := f.read(dir + "/" + name)
		return slices.ContainsFunc(urls, func(url string) bool { return strings.Contains(metadata, url) })
	})
}
