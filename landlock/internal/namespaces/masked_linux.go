package namespaces

import (
	"os"
	"strconv"
	"time"

	"github.com/sbx-run/sbx/landlock/internal/plan"
	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// furnishMaskedTexts writes the text of each masked file among the props, which
// exist only in memory and only for this sandbox.
func (v *View) furnishMaskedTexts(p *plan.FileView) error {
	v.maskedTexts = make(map[string]string, len(p.MaskedTexts))
	for path, text := range p.MaskedTexts {
		name := "masked-" + strconv.Itoa(len(v.maskedTexts))
		if err := os.WriteFile(sys.FDPath(v.props)+"/"+name, []byte(text), 0o444); err != nil {
			return err
		}
		v.maskedTexts[path] = name
	}
	for _, like := range p.MaskedLike {
		path := sys.FDPath(v.props) + "/" + v.maskedTexts[like.Path]
		err := os.Chtimes(path, time.Time{}, time.Unix(0, like.Modified))
		if err == nil && like.Executable {
			err = os.Chmod(path, 0o555)
		}
		if err != nil {
			return err
		}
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
