package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	osexec "os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const chunk = 256 << 10

func init() {
	helper("stopwatch", stopwatch)
	helper("fetch", fetch)
}

// stopwatch prints how many nanoseconds a command took. It avoids os/exec, whose
// first start also probes the kernel.
func stopwatch(args []string) error {
	program, err := osexec.LookPath(args[0])
	if err != nil {
		return err
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	defer null.Close()
	// Output goes to a pipe, as an agent's does: grep stops at the first match
	// when it writes to /dev/null, and sbx would have nothing to watch.
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	defer writer.Close()
	go func() { _, _ = io.Copy(io.Discard, reader) }()
	attr := &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{null.Fd(), writer.Fd(), 2}}

	started := time.Now()
	pid, err := syscall.ForkExec(program, args, attr)
	if err != nil {
		return err
	}
	var status syscall.WaitStatus
	for err = syscall.EINTR; err == syscall.EINTR; {
		_, err = syscall.Wait4(pid, &status, 0, nil)
	}
	fmt.Print(time.Since(started).Nanoseconds())
	if err == nil && status != 0 {
		return fmt.Errorf("wait status %#x", status)
	}
	return err
}

// serveBytes answers the first line of each connection with size bytes.
func serveBytes(listener net.Listener, size int) {
	data := make([]byte, chunk)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, err = bufio.NewReader(conn).ReadString('\n')
		for left := size; left > 0 && err == nil; left -= chunk {
			_, err = conn.Write(data[:min(left, chunk)])
		}
		_ = conn.Close()
	}
}

// fetch reads ADDRESS's SIZE bytes, through CONNECT if there is a proxy.
func fetch(args []string) error {
	conn, reader, err := connect(args[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "send the bytes\n")
	received := 0
	for buffer := make([]byte, chunk); err == nil; {
		var n int
		n, err = reader.Read(buffer)
		received += n
	}
	if strconv.Itoa(received) != args[1] {
		return fmt.Errorf("received %d bytes of %s: %w", received, args[1], err)
	}
	return nil
}

func connect(address string) (net.Conn, *bufio.Reader, error) {
	proxy, proxied := strings.CutPrefix(os.Getenv("HTTPS_PROXY"), "http://")
	if !proxied {
		conn, err := net.Dial("tcp", address)
		return conn, bufio.NewReader(conn), err
	}
	conn, err := net.Dial("tcp", strings.TrimSuffix(proxy, "/"))
	if err != nil {
		return nil, nil, err
	}
	fmt.Fprintf(conn, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", address)
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("the proxy answered %s", response.Status)
	}
	return conn, reader, err
}
