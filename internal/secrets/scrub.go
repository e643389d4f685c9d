package secrets

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strings"
)

// scrubber takes secrets out of what a server sends back, as in "invalid token
// ...". It finds only the forms that were sent: a server can always answer with
// one that is compressed or encoded anew.
type scrubber []replacement

type replacement struct {
	secret []byte
	// shown is as long as secret, so that a body keeps its length.
	shown []byte
}

func (s *scrubber) add(secret, placeholder string) {
	if len(secret) >= shortestSought {
		padded := placeholder + strings.Repeat("x", max(len(secret)-len(placeholder), 0))
		*s = append(*s, replacement{[]byte(secret), []byte(padded[:len(secret)])})
	}
}

// scrub changes data in place.
func (s scrubber) scrub(data []byte) {
	for _, r := range s {
		for rest := data; ; {
			i := bytes.Index(rest, r.secret)
			if i < 0 {
				break
			}
			rest = rest[i+copy(rest[i:], r.shown):]
		}
	}
}

func (s scrubber) scrubText(text string) string {
	data := []byte(text)
	s.scrub(data)
	return string(data)
}

// scrubError keeps an error's type unless it quotes a secret, as one about a malformed response may.
func (s scrubber) scrubError(err error) error {
	if scrubbed := s.scrubText(err.Error()); scrubbed != err.Error() {
		return errors.New(scrubbed)
	}
	return err
}

func (s scrubber) scrubHeader(header http.Header) {
	for _, values := range header {
		for i := range values {
			values[i] = s.scrubText(values[i])
		}
	}
}

func (s scrubber) scrubResponse(response *http.Response) {
	s.scrubHeader(response.Header)
	if response.StatusCode == http.StatusSwitchingProtocols {
		return // the body is the connection
	}
	body := &scrubbedBody{ReadCloser: response.Body, scrubber: s, response: response}
	for _, r := range s {
		body.overlap = max(body.overlap, len(r.secret)-1)
	}
	response.Body = body
}

// scrubbedBody holds nothing back. That would stall streams, and how long it
// stalled would tell whether a guess at the secret's start was right. So of a
// secret that arrives in two parts, only the second is replaced.
type scrubbedBody struct {
	io.ReadCloser
	scrubber
	response *http.Response
	// tail holds the last overlap bytes as the server sent them.
	tail, seam []byte
	overlap    int
}

func (b *scrubbedBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	data, earlier := buffer[:n], len(b.tail)
	b.seam = append(append(b.seam[:0], b.tail...), data[:min(n, b.overlap)]...)
	b.tail = append(b.tail, data[max(n-b.overlap, 0):]...)
	b.tail = b.tail[:copy(b.tail, b.tail[max(len(b.tail)-b.overlap, 0):])]
	b.scrub(data)
	for _, r := range b.scrubber {
		from := max(earlier-len(r.secret)+1, 0)
		if i := bytes.Index(b.seam[from:], r.secret); i >= 0 && from+i < earlier {
			copy(data, r.shown[earlier-from-i:])
		}
	}
	if err != nil {
		b.scrubHeader(b.response.Trailer)
	}
	return n, err
}
