package transcript

import (
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestExcerptKeepsBothEnds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{0, 1, headSize, headSize + tailSize, headSize + tailSize + 1, 1 << 20} {
		all := make([]byte, size)
		for i := range all {
			all[i] = byte('a' + random.IntN(26))
		}
		var kept excerpt
		for rest := all; len(rest) > 0; {
			n := min(len(rest), 1+random.IntN(2*tailSize))
			kept.add(rest[:n])
			rest = rest[n:]
		}
		want := string(all)
		if size > headSize+tailSize {
			want = want[:headSize] + "\n" + want[size-tailSize:]
		}
		file := must(os.Create(t.TempDir() + "/log"))
		must(file.WriteString("an earlier run's\n"))
		watch := Start([3]*os.File{nil, file, file}, Errors)
		must(file.Write(all))
		if kept.String() != want || watch.Finish(t.Context()).Content != want+"\n" {
			t.Errorf("%d bytes were kept wrongly", size)
		}
		_ = file.Close()
	}
}

// background watches a pipe, and returns a writer that outlives the watch.
func background(t *testing.T) (reader, writer *os.File) {
	reader, destination, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = reader.SetDeadline(time.Now().Add(time.Minute))
	watch := Start([3]*os.File{nil, destination, destination}, Both)
	syscall.ForkLock.RLock()
	writer = os.NewFile(uintptr(must(syscall.Dup(int(watch.Stdio[2].Fd())))), "background")
	syscall.CloseOnExec(int(writer.Fd()))
	syscall.ForkLock.RUnlock()
	must(writer.WriteString("before\n"))
	if text := watch.Finish(t.Context()); !strings.HasPrefix(text.Content, "before\n") || !text.HasErrors || text.MidLine {
		t.Errorf("kept %+v", text)
	}
	_ = destination.Close()
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader, writer
}

func TestBackgroundWriterNeitherHoldsTheReaderNorDies(t *testing.T) {
	reader, writer := background(t)
	if got := must(io.ReadAll(reader)); string(got) != "before\n" {
		t.Errorf("the reader got %q", got)
	}
	if _, err := writer.Write(make([]byte, 1<<20)); err != nil {
		t.Error(err)
	}
}
