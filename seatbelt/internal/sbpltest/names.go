package sbpltest

import (
	"fmt"
	"strconv"
)

// One unknown name makes sandbox-exec refuse a whole profile, and the names that
// it knows differ between versions of macOS. So a profile may use only names that
// widely used software ships to macOS 13 to 26. Add one here only with such a source.
// Strings, such as the name of a service or a sysctl, need none: an unknown one never matches.
const (
	chromium = "chromium/chromium, sandbox/policy/mac"
	codex    = "openai/codex, codex-rs/sandboxing"
	srt      = "anthropic-experimental/sandbox-runtime, macos-sandbox-utils"
	gemini   = "google-gemini/gemini-cli, sandbox-macos-*.sb"
	nix      = "NixOS/nix, sandbox-defaults.sb"
	webkit   = "WebKit/WebKit, Source/WebKit/Shared/Sandbox/macOS/common.sb"
	// No peer was found to name file-clone. Left out, it would be allowed everywhere.
	apple = "the profiles inside Apple's systems"
)

var provenOperations = map[string]string{
	"default":            chromium,
	"file-clone":         apple,
	"file-ioctl":         chromium,
	"file-link":          webkit,
	"file-read*":         chromium,
	"file-read-data":     chromium,
	"file-read-metadata": chromium,
	"file-write*":        chromium,
	"file-write-create":  srt,
	"file-write-data":    chromium,
	"file-write-unlink":  chromium,
	"iokit-open":         chromium,
	"ipc-posix-sem":      codex,
	"ipc-posix-shm*":     gemini,
	"ipc-sysv*":          nix,
	"mach-lookup":        chromium,
	"network-bind":       chromium,
	"network-inbound":    chromium,
	"network-outbound":   chromium,
	"process-exec":       chromium,
	"process-fork":       codex,
	"process-info*":      chromium,
	"pseudo-tty":         codex,
	"signal":             chromium,
	"sysctl-read":        chromium,
	"sysctl-write":       chromium,
	"system-fcntl":       webkit,
	"system-socket":      chromium,
}

// provenWords are the filters, the modifiers and their constants.
var provenWords = map[string]string{
	"AF_UNIX":                    srt,
	"REGULAR-FILE":               chromium,
	"extension":                  chromium,
	"fcntl-command":              codex,
	"global-name":                chromium,
	"ioctl-command":              codex,
	"iokit-registry-entry-class": chromium,
	"ip":                         srt,
	"ipc-posix-name-prefix":      codex,
	"literal":                    chromium,
	"local":                      chromium,
	"message":                    srt,
	"no-log":                     chromium,
	"param":                      chromium,
	"regex":                      chromium,
	"remote":                     chromium,
	"require-all":                chromium,
	"same-sandbox":               codex,
	"socket-domain":              chromium,
	"subpath":                    chromium,
	"sysctl-name":                chromium,
	"sysctl-name-prefix":         chromium,
	"target":                     chromium,
	"tcp":                        chromium,
	"unix-socket":                srt,
	"vnode-type":                 chromium,
	"with":                       chromium,
}

// checkNames looks at every symbol in the filters and modifiers of a rule.
func checkNames(rule node) error {
	for _, part := range rule.list {
		if !part.isList {
			continue
		}
		for _, word := range part.list {
			if _, notNumber := strconv.ParseUint(word.text, 10, 32); !word.isList && !word.isString && notNumber != nil && provenWords[word.text] == "" {
				return fmt.Errorf("unbound variable: %s", word.text)
			}
		}
		if err := checkNames(part); err != nil {
			return err
		}
	}
	return nil
}
