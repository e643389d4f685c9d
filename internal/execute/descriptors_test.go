package execute

import (
	"fmt"
	"os"
	"testing"
)

func TestOnlyInheritedDescriptorsCanBeNamed(t *testing.T) {
	own, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer own.Close()
	if kept, err := InheritedDescriptors([]int{1}, []string{fmt.Sprint("/dev/fd/", own.Fd()), "/dev/fd/", "/dev/fd/99999999999999999999"}); err != nil || len(kept) > 0 {
		t.Errorf("kept %v, error %v", kept, err)
	}
	for _, fd := range []int{int(own.Fd()), -1, 1 << 32} {
		if _, err := InheritedDescriptors([]int{fd}, nil); err == nil {
			t.Errorf("--keep-fd %d was accepted", fd)
		}
	}
}
