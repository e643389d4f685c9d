package sockets

import (
	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/landlock/internal/supervisor/resolve"
	"github.com/sbx-run/sbx/landlock/internal/wire"
)

// In a group of sandboxes a command may connect to the sockets of the others too.
// Only a socket's own supervisor knows whether it is still open, so each time sbx
// passes the question on to them.

func (s *Server) siblingOwns(socket wire.SocketName) bool {
	return s.Plan.Keeper != 0 && s.Ask(&wire.Question{Topic: wire.Owned, Socket: socket})
}

// Owns answers that question for this command.
func (s *Server) Owns(socket wire.SocketName) bool {
	if socket.Address.IsValid() && socket.Kind == unix.SOCK_DGRAM {
		own, others := s.receivers(socket.Address)
		return own && !others
	}
	if socket.Address.IsValid() {
		return s.serves(socket.Address)
	}
	return s.bound.has(name{node: resolve.ID{Device: socket.Device, Inode: socket.Inode}, abstract: socket.Abstract, kind: socket.Kind}, nil)
}
