package audit

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"
	"time"
)

// The record is filled by reflection, so that a field which appendLine lacks fails the test.
func TestLinesMatchEncodingJSON(t *testing.T) {
	awkward := []byte("é\u2028\u2029\ufffd😀")
	for b := range 256 {
		awkward = append(awkward, byte(b))
	}
	full := Record{Time: time.Date(2026, 2, 3, 4, 5, 6, 70e6, time.UTC), ExitCode: new(0)}
	for field, value := range reflect.ValueOf(&full).Elem().Fields() {
		switch {
		case value.Kind() == reflect.String:
			value.SetString(field.Name + string(awkward))
		case value.CanInt():
			value.SetInt(int64(field.Index[0] + 1))
		case value.IsZero():
			t.Fatalf("the test gives %s no value", field.Name)
		}
	}
	for _, record := range []Record{{}, full} {
		var want bytes.Buffer
		encoder := json.NewEncoder(&want)
		encoder.SetEscapeHTML(false)
		must(t, encoder.Encode(record))
		if got := record.appendLine(nil); !bytes.Equal(got, want.Bytes()) {
			t.Errorf("got  %s\nwant %s", got, want.Bytes())
		}
	}
}
