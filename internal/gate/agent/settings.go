package agent

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/formats/jsonc"
)

// maxSettings is the largest settings file that sbx reads.
const maxSettings = 4 << 20

// SettingsDir returns where the agent keeps the user's settings.
func (a Agent) SettingsDir(home string) string {
	switch a {
	case Claude:
		return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude"))
	case VSCode:
		if runtime.GOOS == "darwin" {
			return filepath.Join(home, "Library/Application Support/Code/User")
		}
		return filepath.Join(configHome(home), "Code/User")
	case Copilot:
		return cmp.Or(os.Getenv("COPILOT_HOME"), filepath.Join(home, ".copilot"))
	case Codex:
		return cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex"))
	case Gemini:
		return filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), home), ".gemini")
	case OpenCode:
		return filepath.Join(configHome(home), "opencode")
	}
	return filepath.Join(home, "."+string(a))
}

func configHome(home string) string {
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
}

// Encoding is how an editor saved a file, so that it can be saved alike.
type Encoding struct{ encoding encoding.Encoding }

// ReadSettings returns a file's text as UTF-8, or nothing if it is absent. It
// refuses a link that a sandboxed command may have planted.
func ReadSettings(files *safefile.Resolver, path string) ([]byte, Encoding, error) {
	content, err := files.Read(path, maxSettings)
	if safefile.Absent(err) {
		return nil, Encoding{}, nil
	}
	if err != nil {
		return nil, Encoding{}, err
	}
	content, saved := decode(content)
	return content, saved, nil
}

// decode goes by the byte order mark. Text without one is left as it is.
func decode(content []byte) ([]byte, Encoding) {
	var found encoding.Encoding
	switch {
	case bytes.HasPrefix(content, []byte("\xff\xfe")):
		found = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case bytes.HasPrefix(content, []byte("\xfe\xff")):
		found = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case bytes.HasPrefix(content, []byte("\ufeff")):
		found = unicode.UTF8BOM
	default:
		return content, Encoding{}
	}
	text, err := found.NewDecoder().Bytes(content)
	if err != nil {
		return content, Encoding{} // the parser will say where it is wrong
	}
	return text, Encoding{found}
}

// Encode turns UTF-8 text back into the file's encoding.
func (e Encoding) Encode(content []byte) ([]byte, error) {
	if e.encoding == nil {
		return content, nil
	}
	return e.encoding.NewEncoder().Bytes(content)
}

// unmarshalJSONC reads JSON that may hold comments and trailing commas.
func unmarshalJSONC[T any](content []byte, into *T) error {
	if hasNoValue(content) {
		return nil
	}
	value, err := jsonc.Read(content)
	if err != nil {
		return err
	}
	value.Standardize()
	return json.Unmarshal(value.Pack(), into)
}

// UnmarshalTOML reads an agent's file, and refuses one that would take too long.
func UnmarshalTOML[T any](content []byte, into *T) error {
	if len(content) > maxTOMLBytes {
		return fmt.Errorf("it is larger than %d KiB", maxTOMLBytes>>10)
	}
	return toml.Unmarshal(content, into)
}

// hasNoValue reports whether content is only comments and white space.
func hasNoValue(content []byte) bool {
	_, err := jsonc.Parse(append(slices.Clone(content), "\n{}"...))
	return err == nil
}
