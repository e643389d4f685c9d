package wire

import (
	"reflect"
	"testing"
)

// fill gives every field a distinct value that is not zero, so that a field
// which the codec forgets shows.
func fill(value reflect.Value, next *int) {
	*next++
	switch value.Kind() {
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
	case reflect.String:
		value.SetString("\x00\xff" + string(rune(*next)))
	case reflect.Bool:
		value.SetBool(true)
	case reflect.Int:
		value.SetInt(int64(-*next))
	default:
		value.SetUint(uint64(*next%255 + 1))
	}
}

func TestEveryFieldOfEveryMessageArrives(t *testing.T) {
	for k := kindPrepared; k <= kindSocket; k++ {
		sent := blank(k)
		fill(reflect.ValueOf(sent).Elem(), new(int))
		frame := Encode(sent)
		if got, err := Decode(frame); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %+v\ngot %+v, %v", sent, got, err)
		}
		for size := range len(frame) {
			if _, err := Decode(frame[:size]); err == nil {
				t.Errorf("%T cut to %d of %d bytes was accepted", sent, size, len(frame))
			}
		}
	}
}
