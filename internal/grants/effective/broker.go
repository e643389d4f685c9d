package effective

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sbx-run/sbx/internal/secrets"
	"github.com/sbx-run/sbx/profile"
)

// OpenBroker reads the policy's secrets for one run. environ and session are
// Offered and Session of secrets.Options.
func (p *Policy) OpenBroker(environ []string, session string) (*secrets.Broker, error) {
	broker, err := secrets.Open(secrets.Options{
		Profile: p.Profile, Environ: p.options.Environ, Offered: environ, Paths: Paths(p.Profile), Session: session,
	})
	if err != nil {
		return nil, err
	}
	for name, value := range p.Profile.MaskedValues() {
		if !broker.Names(name) {
			continue
		}
		if _, err := broker.Mask(name, value); err != nil {
			return nil, fmt.Errorf("in a masked file, %w", err)
		}
	}
	return broker, broker.Complete()
}

// MaskedTexts returns what the command reads in each masked file. It takes what
// OpenBroker returned.
func (p *Policy) MaskedTexts(broker *secrets.Broker) map[string]string {
	texts := p.Profile.MaskedTexts(func(name, value string) string {
		if !broker.Names(name) {
			return ""
		}
		placeholder, _ := broker.Mask(name, value) // OpenBroker has checked each value
		return cmp.Or(placeholder, profile.MaskedPrefix)
	})
	for path, text := range texts {
		texts[path] = broker.Conceal(text)
	}
	for _, tracked := range p.HiddenFiles() {
		if text, ok := texts[tracked.Path]; ok {
			texts[tracked.Path] = fitTo(tracked.Size, text)
		}
	}
	return texts
}

// Brokered returns the command's finished environment as the broker changes it.
// Call release when the sandbox has closed, even after an error.
func (p *Policy) Brokered(broker *secrets.Broker, environ []string) (_ []string, release func(), err error) {
	release = func() {}
	environ, err = broker.Configure(environ, secrets.Clients{
		MakeDir: func() (string, error) {
			dir, remove, err := "", release, errors.New("the cache is denied or cannot be written")
			if !p.options.Run { // sbx's own probes make no cache, and need no certificate
				dir, remove, err = ownTempDir()
			} else if p.cache != "" {
				dir, remove, err = p.cache.RunDir()
			}
			if err != nil {
				return "", fmt.Errorf("secrets and request rules need a place for the proxy's certificate: %w; set XDG_CACHE_HOME to a writable directory", err)
			}
			release = remove
			return dir, nil
		},
		AuthorityFiles: func() []string { return append(p.derived.Tools.AuthorityFiles(), p.derived.Repo.AuthorityFiles()...) },
	})
	return environ, release, err
}

func ownTempDir() (dir string, remove func(), err error) {
	if dir, err = filepath.EvalSymlinks(os.TempDir()); err == nil {
		dir, err = os.MkdirTemp(dir, "sbx-probe-")
	}
	return dir, func() { _ = os.RemoveAll(dir) }, err
}
