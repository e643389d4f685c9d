package wire

import (
	"encoding/binary"
	"unsafe"

	"github.com/sbx-run/sbx/landlock/internal/plan"
)

// codec writes or reads a message. One function per type serves both
// directions, so they cannot drift apart. The standard encoders would cost a
// noticeable part of start-up for their reflection and their imports.
type codec struct {
	data    []byte
	reading bool
	damaged bool
}

type integer interface {
	~int | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

func number[T integer](c *codec, value *T) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*value))
		return
	}
	decoded, size := binary.Uvarint(c.data)
	if size <= 0 {
		c.damaged = true
		return
	}
	*value, c.data = T(decoded), c.data[size:]
}

func flags(c *codec, values ...*bool) {
	for _, value := range values {
		var bit uint8
		if *value {
			bit = 1
		}
		number(c, &bit)
		if c.reading {
			*value = bit == 1
		}
	}
}

// length codes a count of things that each take at least one byte.
func length(c *codec, n int) int {
	number(c, &n)
	if c.reading && (n < 0 || n > len(c.data)) {
		c.damaged = true
		return 0
	}
	return n
}

func text(c *codec, value *string) {
	n := length(c, len(*value))
	if c.reading {
		*value, c.data = unsafe.String(unsafe.SliceData(c.data), n), c.data[n:]
	} else {
		c.data = append(c.data, *value...)
	}
}

func list[T any](c *codec, values *[]T, each func(*codec, *T)) {
	if n := length(c, len(*values)); c.reading && n > 0 {
		*values = make([]T, n)
	}
	for i := range *values {
		each(c, &(*values)[i])
	}
}

func address(c *codec, value *plan.Endpoint) {
	for i := range value.IP {
		number(c, &value.IP[i])
	}
	number(c, &value.Port)
}
