package netproxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
)

// Dial connects to address, a host:port, through the proxy that the variables
// in environ name for it, or directly if they name none. It is the client's
// side: it applies no policy.
func Dial(ctx context.Context, environ []string, address string) (net.Conn, error) {
	name, port, err := splitAuthority(address, 0)
	if err != nil {
		return nil, err
	}
	to, err := parseTarget(name, port)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*dialTimeout) // the proxy's own limit comes first
	defer cancel()
	next := newUpstream(environ, &net.Dialer{})
	via, err := next.proxyFor("https", to.String())
	if err != nil {
		return nil, err
	}
	if via == nil {
		return next.dialer.DialContext(ctx, "tcp", to.String())
	}
	conn, err := next.tunnel(ctx, via, to.String())
	if refusal, ok := errors.AsType[*tunnelRefusal](err); ok && refusal.explanation != "" {
		return nil, refusal
	}
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", via.Host, err)
	}
	return conn, nil
}

// Pipe sends in to conn and what conn sends to out, as ssh expects of a
// ProxyCommand. The end of in is a half-close. Pipe returns when the server has
// finished, even if a read from in is still pending.
func Pipe(conn net.Conn, in io.Reader, out io.Writer) error {
	go func() {
		// If sending fails, the copy below learns why.
		_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{in})
		_ = closeWrite(conn)
	}()
	// The wrappers keep io.Copy from splicing: a splice into or out of a
	// blocking pipe holds that pipe's lock while it waits.
	_, err := io.Copy(struct{ io.Writer }{out}, struct{ io.Reader }{conn})
	return err
}
