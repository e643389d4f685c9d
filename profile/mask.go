package profile

import (
	"bytes"
	"errors"
	"fmt"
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
	// lineCost is what a line counts for besides its bytes, since it takes memory of its own.
	lineCost = 64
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

// readMask takes what the file costs from budget.
func readMask(path string, budget *int) (mask Mask, err error) {
	content, err := safefile.Read(path, maxMaskSize)
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return mask, pathError.Err
	} else if err != nil {
		return mask, err
	}
	cost := len(content) + lineCost*max(bytes.Count(content, []byte("\n")), bytes.Count(content, []byte("\r")))
	if cost > *budget {
		return mask, fmt.Errorf("the masked files are together over the limit of %d MiB, in which a line counts for %d bytes more", maxMasksSize>>20, lineCost)
	}
	*budget -= cost
	pieces, err := dotenv.Parse(content)
	if err == nil && slices.ContainsFunc(pieces, isSecretSyntax) {
		err = errors.New("a name in it looks like a secret; quote a value that has several lines")
	}
	return Mask{path, func() []dotenv.Piece { return pieces }}, err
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
	placeholder := func(name, value string) string {
		if slices.Contains(p.cancelled, name) {
			return MaskedPrefix + "-" + name
		} else if brokered == nil {
			return ""
		}
		return brokered(name, value)
	}
	texts := make(map[string]string, len(p.Masks))
	for _, mask := range p.Masks {
		texts[mask.Path] = maskPieces(mask.pieces(), placeholder)
	}
	return texts
}
