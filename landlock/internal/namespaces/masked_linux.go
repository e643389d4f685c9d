package namespaces

import (
	"os"
	"strconv"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// furnishMaskedTexts writes the text of each masked file among the props, which
// exist only in memory and only for this sandbox.
func (v *View) furnishMaskedTexts(texts map[string]string) error {
	v.maskedTexts = make(map[string]string, len(texts))
	for path, text := range texts {
		name := "masked-" + strconv.Itoa(len(v.maskedTexts))
		if err := os.WriteFile(sys.FDPath(v.props)+"/"+name, []byte(text), 0o444); err != nil {
			return err
		}
		v.maskedTexts[path] = name
	}
	return nil
}

// fileMask returns what to mount over a hidden file: its masked text, or else a
// file that cannot be opened.
func (v *View) fileMask(path string) (int, error) {
	if name, ok := v.maskedTexts[path]; ok {
		return v.prop(name)
	}
	return v.prop(maskFile)
}
