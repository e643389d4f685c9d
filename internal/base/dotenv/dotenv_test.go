package dotenv

import (
	"fmt"
	"strings"
	"testing"
)

var samples = map[string]string{
	"":                                    "",
	"A=1\nB = two words \n":               `A="1" B="two words"`,
	"\ufeffexport A=1\r\nexport B\r\nC=":  `A="1" C=""`,
	"A=1\rB=2":                            `A="1" B="2"`,
	"# c\nA=x#y # note\nB= # none\nC=#1":  `A="x#y" B="" C="#1"`,
	`A="x \" # y"#c` + "\nB='x\ny'\n":     `A="x \" # y" B="x\ny"`,
	`A="a\nb\\"` + "\n" + `B='C:\dir\'`:   `A="a\nb\\" B="C:\\dir\\"`,
	"A='it\\'s'\nB=`x\"y`\nmy.app-id=a=b": `A="it\\'s" B="x\"y" my.app-id="a=b"`,

	"A=1\nsecret\n":                  "line 2 is not of the form",
	"key: value":                     "line 1 is not of the form",
	`{"A": 1}`:                       "line 1 is not of the form",
	"K=-----BEGIN\nabc==\n":          "line 2 is not of the form",
	"A=\"open\nB=\"secret\"":         "line 1 has text after a closing quote",
	"A=1\nB='open\n":                 "line 2 has a quote that is never closed",
	"A=1\n# caf\xe9":                 "line 2 is not UTF-8",
	"\xff\xfeA\x00=\x001\x00":        "line 1 is not UTF-8",
	"A=1 \\\n  continued as in bash": "line 2 is not of the form",
}

func TestParse(t *testing.T) {
	for content, want := range samples {
		pieces, err := Parse([]byte(content))
		if strings.HasPrefix(want, "line ") {
			if err == nil || !strings.HasPrefix(err.Error(), want) {
				t.Errorf("%q: error %v, want %q", content, err, want)
			}
			continue
		}
		var got []string
		for _, piece := range pieces {
			if piece.Kind == Value {
				got = append(got, fmt.Sprintf("%s=%q", piece.Name, piece.Unescaped()))
			}
		}
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q: got %s (%v), want %s", content, got, err, want)
		}
	}
}

// FuzzParse checks that no byte is lost, and that replacing the values leaves a
// file with the same variables.
func FuzzParse(f *testing.F) {
	for content := range samples {
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content string) {
		pieces, err := Parse([]byte(content))
		if err != nil {
			return
		}
		var whole, replaced, want, got strings.Builder
		for _, piece := range pieces {
			whole.WriteString(piece.Text)
			if piece.Kind == Value && piece.Text != "" {
				piece.Text = "x"
			}
			if replaced.WriteString(piece.Text); piece.Kind == Value {
				want.WriteString(piece.Name + "=" + piece.Text + "\n")
			}
		}
		again, err := Parse([]byte(replaced.String()))
		for _, piece := range again {
			if piece.Kind == Value {
				got.WriteString(piece.Name + "=" + piece.Text + "\n")
			}
		}
		if whole.String() != content || err != nil || got.String() != want.String() {
			t.Errorf("%q: pieces %+v; replaced, it reads %q (%v)", content, pieces, got.String(), err)
		}
	})
}
