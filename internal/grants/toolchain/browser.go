package toolchain

import "runtime"

// configureBrowser serves the browser preset, which opens the browsers that test
// tools have downloaded. The tools would look for them in the moved cache.
func configureBrowser(s *setup) {
	cache := "~/.cache"
	if runtime.GOOS == "darwin" {
		cache = "~/Library/Caches"
	}
	for name, dir := range map[string]string{"PLAYWRIGHT_BROWSERS_PATH": "ms-playwright", "CYPRESS_CACHE_FOLDER": "Cypress"} {
		if path := s.readable(cache + "/" + dir); path != "" && s.env[name] == "" {
			s.env[name] = path
		}
	}
	// Chromium's crash handler aborts it unless this is writable.
	s.env["CHROME_CONFIG_HOME"] = s.TempDir + "/chrome"
}
