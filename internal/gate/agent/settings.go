package agent

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"unicode/utf16"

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
	case OpenCode:
		return filepath.Join(configHome(home), "opencode")
	}
	return filepath.Join(home, "."+string(a))
}

func configHome(home string) string {
	return cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
}

// Encoding is how an editor saved a file, so that it can be saved alike.
type Encoding struct {
	mark  string
	order binary.AppendByteOrder
}

// ReadSettings returns a file's text as UTF-8, or nothing if it is absent.
func ReadSettings(path string) ([]byte, Encoding, error) {
	// A command may have left a FIFO in a project, and a hook that hangs fails open.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, Encoding{}, nil
	}
	if err != nil {
		return nil, Encoding{}, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxSettings {
		return nil, Encoding{}, fmt.Errorf("%s is not a regular file of at most %d MiB", path, maxSettings>>20)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxSettings))
	if err != nil {
		return nil, Encoding{}, err
	}
	content, encoding := decode(content)
	return content, encoding, nil
}

func decode(content []byte) ([]byte, Encoding) {
	for _, order := range []interface {
		binary.ByteOrder
		binary.AppendByteOrder
	}{binary.LittleEndian, binary.BigEndian} {
		if len(content) < 2 || len(content)%2 != 0 || order.Uint16(content) != 0xfeff {
			continue
		}
		units := make([]uint16, len(content)/2-1)
		for i := range units {
			units[i] = order.Uint16(content[2+2*i:])
		}
		return []byte(string(utf16.Decode(units))), Encoding{string(content[:2]), order}
	}
	if rest, found := bytes.CutPrefix(content, []byte("\ufeff")); found {
		return rest, Encoding{mark: "\ufeff"}
	}
	return content, Encoding{}
}

// Encode turns UTF-8 text back into the file's encoding.
func (e Encoding) Encode(content []byte) []byte {
	encoded := []byte(e.mark)
	if e.order == nil {
		return append(encoded, content...)
	}
	for _, unit := range utf16.Encode(bytes.Runes(content)) {
		encoded = e.order.AppendUint16(encoded, unit)
	}
	return encoded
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

// hasNoValue reports whether content is only comments and white space.
func hasNoValue(content []byte) bool {
	_, err := jsonc.Parse(append(slices.Clone(content), "\n{}"...))
	return err == nil
}
