package profile

import (
	"errors"
	"io/fs"
	"iter"
	"slices"

	"github.com/sbx-run/sbx/internal/base/dotenv"
	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile/access"
)

// The limits on masked files, one by one and together.
const (
	maxMaskSize  = 1 << 20
	maxMasksSize = 8 << 20
)

// Mask is a dotenv file that maskNames covers. A profile's Files deny it like any
// other hidden file, so whatever knows nothing of masks keeps it closed. A backend
// that can do so answers a read with [Profile.MaskedTexts] instead of an error.
type Mask struct {
	// Path holds no symbolic link.
	Path string
	// pieces holds the secrets. Behind a function, no formatting or encoding can print them.
	pieces func() []dotenv.Piece
}

func readMask(path string) (mask Mask, size int, err error) {
	content, err := safefile.Read(path, maxMaskSize)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return mask, 0, pathError.Err
	} else if err != nil {
		return mask, 0, err
	}
	pieces, err := dotenv.Parse(content)
	if err == nil && slices.ContainsFunc(pieces, isSecretSyntax) {
		err = errors.New("a name in it looks like a secret; quote a value that has several lines")
	}
	return Mask{path, func() []dotenv.Piece { return pieces }}, len(content), err
}

// MaskedValues yields the variables of the masked files with their real values, for
// the broker of secrets. The files in the current directory and above it come
// first, from the nearest, and within a file a variable's last assignment.
func (p *Profile) MaskedValues() iter.Seq2[string, string] {
	nearness := func(m Mask) int {
		if dir := access.Parent(m.Path); access.Within(p.Dir, dir) {
			return len(dir)
		}
		return 0
	}
	return func(yield func(name, value string) bool) {
		for _, mask := range slices.SortedStableFunc(slices.Values(p.Masks), func(a, b Mask) int { return nearness(b) - nearness(a) }) {
			for _, piece := range slices.Backward(mask.pieces()) {
				if hasOwnValue(piece) && !yield(piece.Name, piece.Unescaped()) {
					return
				}
			}
		}
	}
}

// MaskedTexts returns what a command reads in each masked file, by path. brokered,
// which may be nil, gives the proxy's placeholder for a variable with that value,
// or "" if the variable is not brokered. With an empty value it is asked only which of the two holds.
func (p *Profile) MaskedTexts(brokered func(name, value string) string) map[string]string {
	texts := make(map[string]string, len(p.Masks))
	for _, mask := range p.Masks {
		texts[mask.Path] = maskPieces(mask.pieces(), brokered)
	}
	return texts
}
