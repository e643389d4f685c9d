package sockets

import (
	"cmp"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/trap"
)

// The calls that send. On a muted socket they are performed on a copy of the message.
// All others continue, which is safe even if the descriptor then turns into a muted one.

// datagram is a copy of what a call wants to send.
type datagram struct {
	to      address // empty for the socket's peer
	data    []byte
	control []unix.SocketControlMessage
	flags   int
}

// header is a struct msghdr in the caller's memory, and span a struct iovec.
type header struct {
	name             uint64
	nameSize, _      uint32
	spans, spanCount uint64
	control          span
	_                uint64
}

type span struct{ start, size uint64 }

const (
	maxSpans    = 1024 // the kernel's limit, also on the messages of one call
	maxDatagram = 1 << 20
	maxControl  = 4096
)

// onMuted calls send if the descriptor is a muted socket, and returns its count to the caller.
func (r Request) onMuted(fd int, send func(socket) (int, error)) error {
	s, err := r.take(fd)
	if err != nil || s.twin == nil {
		return trap.Continue
	}
	count, err := send(s)
	r.call.Return(count)
	return err
}

// SendTo handles sendto and write.
func (r Request) SendTo(fd int, data, size uint64, flags int, name uint64, nameSize uint32) error {
	return r.onMuted(fd, func(s socket) (int, error) {
		return r.send(s, header{name: name, nameSize: nameSize}, []span{{data, size}}, flags)
	})
}

// WriteVector handles writev.
func (r Request) WriteVector(fd int, spans, count uint64) error {
	return r.onMuted(fd, func(s socket) (int, error) { return r.sendSpans(s, header{spans: spans, spanCount: count}, 0) })
}

// SendMessage handles sendmsg.
func (r Request) SendMessage(fd int, pointer uint64, flags int) error {
	return r.onMuted(fd, func(s socket) (int, error) { return r.sendHeader(s, pointer, flags) })
}

// SendMessages handles sendmmsg, which fails only if its first message does.
func (r Request) SendMessages(fd int, pointer uint64, count uint32, flags int) error {
	const headerSize = uint64(unsafe.Sizeof(header{}))
	return r.onMuted(fd, func(s socket) (sent int, err error) {
		for ; sent < int(min(count, maxSpans)) && err == nil; pointer += headerSize + 8 {
			var n int
			if n, err = r.sendHeader(s, pointer, flags); err == nil {
				size := uint32(n)
				sent, err = sent+1, r.call.Write(pointer+headerSize, trap.BytesOf(&size))
			}
		}
		if sent > 0 {
			return sent, nil
		}
		return 0, err
	})
}

func (r Request) sendHeader(s socket, pointer uint64, flags int) (int, error) {
	var h header
	if err := r.call.Read(pointer, trap.BytesOf(&h)); err != nil {
		return 0, err
	}
	return r.sendSpans(s, h, flags)
}

func (r Request) sendSpans(s socket, h header, flags int) (int, error) {
	if h.spanCount > maxSpans {
		return 0, unix.EMSGSIZE
	}
	spans := new([maxSpans]span)
	if err := r.call.Read(h.spans, trap.BytesOf(spans)[:h.spanCount*uint64(unsafe.Sizeof(span{}))]); err != nil {
		return 0, err
	}
	return r.send(s, h, spans[:h.spanCount], flags)
}

func (r Request) send(s socket, h header, spans []span, flags int) (int, error) {
	d, err := r.copyDatagram(h, spans)
	if err != nil {
		return 0, err
	}
	defer r.call.DropSince(r.call.Held())
	if d.flags = flags; s.isIP() {
		return len(d.data), r.sendUDP(s, d)
	}
	return len(d.data), r.sendLocal(s, d)
}

func (r Request) copyDatagram(h header, spans []span) (d datagram, err error) {
	if h.name == 0 {
		h.nameSize = 0
	}
	if h.nameSize > maxAddress {
		return d, unix.EINVAL
	}
	if h.control.size > maxControl {
		return d, unix.ENOBUFS
	}
	for _, piece := range spans {
		if piece.size > maxDatagram-uint64(len(d.data)) {
			return d, unix.EMSGSIZE
		}
		start := len(d.data)
		d.data = append(d.data, make([]byte, piece.size)...)
		if err := r.call.Read(piece.start, d.data[start:]); err != nil {
			return d, err
		}
	}
	control := make([]byte, h.control.size)
	d.to = make(address, h.nameSize)
	if err := cmp.Or(r.call.Read(h.name, d.to), r.call.Read(h.control.start, control)); err != nil {
		return d, err
	}
	if d.control, err = unix.ParseSocketControlMessage(control); err != nil {
		return d, err
	}
	return d, r.call.Alive()
}

// sendFrom makes the call, with the address in bytes as it was checked.
func (a address) sendFrom(fd int, data, control []byte, flags int) error {
	piece := unix.Iovec{Base: unsafe.SliceData(data), Len: uint64(len(data))}
	message := unix.Msghdr{
		Name: unsafe.SliceData(a), Namelen: uint32(len(a)), Iov: &piece, Iovlen: 1,
		Control: unsafe.SliceData(control), Controllen: uint64(len(control)),
	}
	if _, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), uintptr(flags|unix.MSG_NOSIGNAL)); errno != 0 {
		return errno
	}
	return nil
}
