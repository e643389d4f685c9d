package sbx

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
)

// A flag that the CLI gains must reach the Go API too.
func TestOptionsCoverEveryFlag(t *testing.T) {
	options := Options{Workspace: "Workspace", Timeout: time.Minute, Mode: "Mode", Checkpoint: true, Observe: true, NoNamespaces: true, BasePolicy: "version: 1"}
	for field, value := range reflect.ValueOf(&options).Elem().Fields() {
		if value.Kind() == reflect.Slice {
			value.Set(reflect.ValueOf([]string{field.Name}))
		}
	}
	for field, value := range reflect.ValueOf(options.flags()).Fields() {
		if value.IsZero() || value.Kind() == reflect.Slice && value.Index(0).String() != field.Name {
			t.Errorf("Flags.%s is %v", field.Name, value)
		}
	}
}

// The integration tests do more; this one is here for the race detector.
func TestOnePolicyServesCommandsAtOnce(t *testing.T) {
	policy, err := Load(Options{})
	if err != nil {
		t.Fatal(err)
	}
	var all sync.WaitGroup
	for i := range 6 {
		all.Go(func() {
			cmd := policy.Command(context.Background(), "cat")
			cmd.Stdin, cmd.Explain = strings.NewReader(fmt.Sprint(i)), true
			if out, err := cmd.CombinedOutput(); err != nil || string(out) != fmt.Sprint(i) {
				t.Errorf("command %d: %q, %v", i, out, err)
			}
		})
	}
	all.Wait()
}
