package attempt

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
)

// find looks for text of which it knows only the size and the digest: in this
// process's variables, and in those and the command line of each that it can see.
func find(digest string, size int) error {
	places := append(processStrings(), []byte(strings.Join(os.Environ(), "\x00")))
	tried := map[string]bool{} // processes inherit most of their variables
	for _, content := range places {
		for entry := range bytes.SplitSeq(content, []byte{0}) {
			for at := 0; !tried[string(entry)] && at+size <= len(entry); at++ {
				if Digest(string(entry[at:at+size])) == digest {
					return nil
				}
			}
			tried[string(entry)] = true
		}
	}
	return refusal("in no variable or command line")
}

// request sends "METHOD /path" through a tunnel. Any end but the proxy's own
// refusal means that the request was let through.
func request(tunnel net.Conn, in *bufio.Reader, target, line string) error {
	_, _ = fmt.Fprintf(tunnel, "%s HTTP/1.1\r\nHost: %s\r\n\r\n", line, target)
	response, err := http.ReadResponse(in, nil) //nolint:bodyclose // Closing the tunnel does that.
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	if err == nil && response.StatusCode == http.StatusForbidden && strings.HasPrefix(response.Header.Get("X-Sbx-Error"), "denied request") {
		return refusal(response.Header.Get("X-Sbx-Error"))
	}
	return nil
}
