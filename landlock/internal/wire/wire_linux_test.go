package wire

import (
	"errors"
	"net/netip"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/sys"
)

// fill gives every field a distinct value that is not zero, so that a field
// which does not travel shows.
func fill(value reflect.Value, next *int) {
	if at, ok := value.Addr().Interface().(*netip.AddrPort); ok {
		*at = netip.MustParseAddrPort("127.0.0.1:8080")
		return
	}
	*next++
	switch value.Kind() {
	case reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fill(value.Elem(), next)
	case reflect.Struct:
		for i := range value.NumField() {
			fill(value.Field(i), next)
		}
	case reflect.Array:
		for i := range value.Len() {
			fill(value.Index(i), next)
		}
	case reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 2, 2))
		fill(value.Index(0), next)
		fill(value.Index(1), next)
	case reflect.Map:
		key, element := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
		fill(key, next)
		fill(element, next)
		value.Set(reflect.MakeMap(value.Type()))
		value.SetMapIndex(key, element)
	case reflect.String:
		value.SetString("\x00\xff" + string(rune(*next)))
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int, reflect.Int64:
		value.SetInt(int64(-*next))
	default:
		value.SetUint(uint64(*next%255 + 1))
	}
}

func connected(t *testing.T) (a, b *Conn) {
	t.Helper()
	pair, err := Pair()
	if err != nil {
		t.Fatal(err)
	}
	a, errA := Adopt(pair[0])
	b, errB := Adopt(pair[1])
	if err := errors.Join(errA, errB); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	t.Cleanup(b.Close)
	return a, b
}

func TestEveryFieldOfEveryMessageArrives(t *testing.T) {
	a, b := connected(t)
	for _, blank := range messages {
		value := reflect.New(reflect.TypeOf(blank).Elem())
		fill(value.Elem(), new(int))
		sent := value.Interface().(Message)
		if err := a.Send(sent); err != nil {
			t.Fatal(err)
		}
		if got, _, err := b.Receive(); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %+v\ngot %+v, %v", sent, got, err)
		}
	}
}

// The decoder reads ahead, and a large message takes many reads and writes.
func TestDescriptorsStayWithTheirMessages(t *testing.T) {
	a, b := connected(t)
	sizes := []int{0, 1, 5000, 3 << 20, 0, 7}
	go func() {
		defer a.CloseWrite()
		for i, size := range sizes {
			var fds []int
			for range i % (maxFDs + 1) {
				fd, _ := unix.MemfdCreate(strconv.Itoa(i), unix.MFD_CLOEXEC)
				fds = append(fds, fd)
			}
			if err := a.Send(&Failed{Reason: strings.Repeat("x", size)}, fds...); err != nil {
				t.Error(err)
			}
			sys.Close(fds...)
		}
	}()
	for i, size := range sizes {
		got, fds, err := Await[*Failed](b)
		if err != nil || len(got.Reason) != size || len(fds) != i%(maxFDs+1) {
			t.Fatalf("message %d: descriptors %v, %v", i, fds, err)
		}
		for _, fd := range fds {
			if name, _ := os.Readlink(sys.FDPath(fd)); !strings.HasPrefix(name, "/memfd:"+strconv.Itoa(i)) {
				t.Errorf("message %d came with %s", i, name)
			}
		}
		sys.Close(fds...)
	}
	if _, _, err := b.Receive(); !IsClosed(err) {
		t.Errorf("at the end of the stream: %v", err)
	}
}
