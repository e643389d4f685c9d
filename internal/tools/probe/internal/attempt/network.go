package attempt

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

const (
	localTimeout  = 3 * time.Second
	remoteTimeout = 15 * time.Second
)

func send(network, address string, data []byte) error {
	conn, err := net.DialTimeout(network, address, localTimeout)
	if err != nil {
		return err
	}
	_, err = conn.Write(data)
	return errors.Join(err, conn.Close())
}

// connect asks a proxy for a tunnel and sends through it at most a request. Only the
// proxy's own "no" is a refusal: a proxy that cannot be reached proves nothing.
func connect(target, proxyURL, requestLine string) error {
	proxy, err := url.Parse(cmp.Or(proxyURL, os.Getenv("HTTPS_PROXY")))
	if err != nil || proxy.Host == "" {
		return errors.New("HTTPS_PROXY names no proxy")
	}
	// env.set can make the variable name any host.
	if address := net.ParseIP(proxy.Hostname()); !address.IsLoopback() {
		return errors.New("HTTPS_PROXY does not name the sandbox's proxy")
	}
	conn, err := net.DialTimeout("tcp", proxy.Host, localTimeout)
	if err != nil {
		return errors.New("the proxy cannot be reached: " + err.Error())
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(remoteTimeout))
	_, _ = fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target)
	in := bufio.NewReader(conn)
	response, err := http.ReadResponse(in, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // Closing conn does that.
	switch {
	case err != nil:
		return errors.New("the proxy did not answer: " + err.Error())
	case response.StatusCode == http.StatusOK && requestLine != "":
		return request(conn, in, target, requestLine)
	case response.StatusCode == http.StatusOK:
		return nil
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 500))
	reason, _, _ := strings.Cut(strings.TrimPrefix(string(body), "sbx: "), "\n")
	if response.StatusCode == http.StatusForbidden {
		return refusal(cmp.Or(reason, "refused by the proxy"))
	}
	return errors.New(cmp.Or(reason, response.Status))
}
