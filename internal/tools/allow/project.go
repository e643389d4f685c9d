package allow

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/internal/formats/yamledit"
	"github.com/sbx-run/sbx/profile"
)

// projectFile is the workspace's .sbx.yaml. It is read once, so that the content
// whose trust was looked up is the content that is edited.
type projectFile struct {
	at       Place
	exists   bool
	content  []byte
	document *profile.Document
	// trusted is also set for a file that sbx is about to make.
	trusted bool
	edited  []byte
}

func (at Place) openProject() (f *projectFile, err error) {
	f = &projectFile{at: at, trusted: true}
	switch f.content, err = profile.ReadWorkspaceFile(at.Workspace); {
	case errors.Is(err, fs.ErrNotExist):
		f.content = []byte("version: 1\n")
	case err != nil:
		return nil, err
	default:
		f.exists = true
		if f.trusted, err = profile.IsTrusted(at.Dirs, at.Workspace, f.content); err != nil {
			return nil, err
		}
	}
	f.document, err = profile.Parse(profile.FileName, f.content)
	return f, err
}

func (f *projectFile) settings() []profile.Setting { return f.document.Settings }

// prepare accepts an edit only if the result has exactly the settings that it should.
func (f *projectFile) prepare(change Change) (err error) {
	if f.edited, err = f.edit(change); err == nil {
		var result *profile.Document
		result, err = profile.Parse(profile.FileName, f.edited)
		if err != nil || !slices.Equal(meaning(result.Settings), meaning(f.at.after(f.settings(), change))) {
			err = yamledit.ErrForm
		}
	}
	if err != nil {
		return fmt.Errorf("%s is unchanged, since %w; edit %s there by hand, then run sbx trust", profile.FileName, err, change.Grants[0].Key)
	}
	return nil
}

func meaning(settings []profile.Setting) (lines []string) {
	for _, s := range settings {
		lines = append(lines, fmt.Sprintf("%s %q %q %s", s.Key, s.Name, s.Value, s.Expect))
	}
	slices.Sort(lines)
	return lines
}

func (f *projectFile) edit(change Change) ([]byte, error) {
	code := encodingOf(f.content)
	decoded, err := code.NewDecoder().String(string(f.content))
	if err != nil {
		return nil, err
	}
	text := strings.TrimLeft(decoded, "\ufeff")
	mark := decoded[:len(decoded)-len(text)]
	if again, _ := code.NewEncoder().String(decoded); again != string(f.content) {
		return nil, errors.New("it holds bytes that are not text")
	}
	for _, grant := range change.Grants {
		path := strings.Split(string(grant.Key), ".")
		if !change.Remove {
			text, err = yamledit.Append(text, yamledit.Entry{Path: path, Value: grant.Value})
		}
		for _, written := range grantsIn(f.settings()) {
			if err == nil && change.Remove && f.at.same(grant, written) {
				text, err = yamledit.Remove(text, path, func(value string) bool {
					found, err := Grant{grant.Key, value}.normalized()
					return err == nil && found == written
				})
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return code.NewEncoder().Bytes([]byte(mark + text))
}

// encodingOf passes a byte order mark through as a character.
func encodingOf(content []byte) encoding.Encoding {
	if order, isUTF16 := profile.UTF16Order(content); isUTF16 {
		return unicode.UTF16(order, unicode.IgnoreBOM)
	}
	return encoding.Nop
}

// commit trusts the new content before it takes the old one's place, so that an
// interruption leaves a trusted file either way.
func (f *projectFile) commit() error {
	if f.trusted {
		if err := profile.Trust(f.at.Dirs, f.at.Workspace, f.edited); err != nil {
			return err
		}
	}
	root, err := safefile.OpenRoot(f.at.Workspace)
	if err != nil {
		return err
	}
	defer root.Close()
	// The file may be a link to another in the workspace, which must stay a link.
	found, err := safefile.NewResolver(f.at.Dirs.State).Follow(filepath.Join(f.at.Workspace, profile.FileName))
	if err != nil {
		return err
	}
	name, _ := filepath.Rel(f.at.Workspace, found.Path)
	replacement := safefile.NewFile{Content: f.edited, Sync: true, Staging: profile.StagingName}
	if replacement.Like, err = root.Stat(name); err == nil {
		replacement.Mode = replacement.Like.Mode().Perm()
	} else if replacement.Like, err = root.Stat("."); err != nil {
		return err
	}
	if now, err := profile.ReadWorkspaceFile(f.at.Workspace); f.exists && !bytes.Equal(now, f.content) || !f.exists && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("another program has just changed %s, so sbx left it alone; try again", profile.FileName)
	}
	if err := root.Remove(profile.StagingName); err != nil && !errors.Is(err, os.ErrNotExist) { // left by an interrupted edit
		return err
	}
	if err := safefile.Replace(root, name, replacement); err != nil {
		return fmt.Errorf("%s is unchanged: %w", profile.FileName, err)
	}
	return nil
}
