package netproxy

import (
	"testing"

	"github.com/elazarl/goproxy"
)

func TestGoproxysAuthorityIsReplaced(t *testing.T) {
	if leaf := goproxy.GoproxyCa.Leaf; leaf.IsCA || leaf.Subject.CommonName != "unused" {
		t.Errorf("goproxy loaded the authority %q", leaf.Subject)
	}
}
