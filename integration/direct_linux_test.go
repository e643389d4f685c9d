package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"os/user"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sbx-run/sbx/integration/internal/harness"
)

func init() { harness.Register("direct-lookup", directLookup) }

// directLookup SERVER NAME asks one name server, and no other.
func directLookup(args []string) int {
	resolver := net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return net.Dial("udp", args[0]) }}
	addresses, err := resolver.LookupHost(context.Background(), args[1])
	if fmt.Println(addresses, err); err != nil {
		return 1
	}
	return 0
}

const (
	directCurl = "curl -fsS --noproxy '*' "
	// directNode leaves out all that sbx sets for Node.
	directNode = `env -i "$(command -v node)" -e `
)

// replaceInLab gives the lab's machine another file.
func replaceInLab(t *testing.T, w *harness.World, path, content string) {
	t.Helper()
	if err := unix.Mount(w.Write(w.Root+"/other"+path, content), path, "", unix.MS_BIND, ""); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Unmount(path, unix.MNT_DETACH) }) // or the file below could not be removed
}

func TestDirectProgramsReachAllowedHosts(t *testing.T) {
	harness.Each(t, func(t *testing.T, w *harness.World) {
		w.Need("curl", "node")
		w, lookups := enterNetLab(t, w)
		_, requests := netWebServer(t, ":80")
		_, heard := netServer(t, "tcp", labPrivate+":7000")
		w = w.With("--allow-domain", "a.example.com", "--allow-domain", "db:7000")

		w.Sh(directCurl + "http://a.example.com/").OK().StdoutIs("hello from a.example.com").Quiet()
		w.Sh(directNode + `'fetch("http://a.example.com/").then(r => r.text()).then(console.log)'`).OK().StdoutHas("hello from a.example.com").Lacks("sbx:")
		w.Sh(directNode + `'net.connect(7000, "db").end("node").pipe(process.stdout)'`).OK().StdoutIs("NODE").Quiet()
		w.Exec(harness.Helper, "net-ask", "tcp", "db:7000", "go").OK().StdoutIs("GO").Quiet()
		// A look-up alone asks nobody, even for an allowed name.
		w.With("--allow-domain", "*.example.com").Exec("getent", "hosts", "secret.example.com").OK().StdoutHas("127.")

		requests.want(t, "a.example.com", "a.example.com")
		heard.want(t, "node", "go")
		lookups.want(t, "a.example.com", "a.example.com", "db", "db")
	})
}

func TestDirectProgramsMeetTheProxysChecks(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, lookups := enterNetLab(t, w)
		_, requests := netWebServer(t, ":80")
		_, heard := netServer(t, "tcp", ":7000")
		w = w.With("--allow-domain", "*.example.com", "--deny-domain", "b.example.com")

		w.Sh(directCurl+"http://leak.example.org/").Fails().StderrHas("denied lookup leak.example.org", "--allow-domain leak.example.org")
		w.Sh(directCurl+"http://b.example.com/").Fails().StderrHas("denied lookup b.example.com", "deniedDomains").Lacks("allow with")
		w.Sh(directCurl + "http://a.example.com:7000/").Fails().StderrHas("--allow-domain a.example.com:7000")
		w.Sh(directCurl + "http://" + labPublic).Fails()
		lookups.want(t)
		w.Sh(directCurl + "http://private.example.com/").Fails().StderrHas("--allow-address " + labPrivate)
		w.Sh(directCurl + "http://loopback.example.com/").Fails().StderrHas("--allow-address 127.0.0.1")
		w.Sh(directCurl + "http://absent.example.com/").Fails().StderrHas("absent.example.com:80 cannot be reached")
		netListen(t, "tcp", labPublic+":443")
		w.Sh(directCurl + "--connect-to ::a.example.com:443 https://example.org/").Fails().StderrHas("TLS server name")

		other, err := net.ListenPacket("udp4", labPublic+":53")
		if err != nil {
			t.Fatal(err)
		}
		defer other.Close()
		elsewhere := new(netLog)
		go serveLabDNS(other, elsewhere)
		w.Exec(harness.Helper, "direct-lookup", labPublic+":53", "a.example.com").Fails()

		w.Bare(harness.Helper, "direct-lookup", labPublic+":53", "b.example.com").OK()
		w.BareSh(directCurl + "http://b.example.com/").OK()
		w.Bare(harness.Helper, "net-ask", "tcp", "a.example.com:7000", "control").OK()
		elsewhere.want(t, "b.example.com")
		requests.want(t, "b.example.com")
		heard.want(t, "control")
	})
}

func TestDirectProgramsGetSecretsAndRequestRules(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl", "node")
		w, _ = enterNetLab(t, w)
		server := &privateServer{handler: welcome}
		w = servePrivately(t, w, server).WithEnv("no_proxy="+privateHost, "API_TOKEN="+dummyToken).With("--secret", "API_TOKEN@"+privateHost, "--read-only-domain", privateHost)
		listener := tls.NewListener(netListen(t, "tcp", labPrivate+":443"), server.secure.TLS)
		go func() { _ = server.secure.Config.Serve(listener) }()
		const fetch = `echo "$API_TOKEN"; ` + directCurl + `-H "Authorization: Bearer $API_TOKEN" ` + privateURL
		w.Sh(fetch).OK().StdoutHas("welcome").Lacks(dummyToken)
		w.Sh(fetch + " -X POST").Fails().StderrHas("denied request POST").Lacks("welcome")
		// Before Node 22.21 this module reads no proxy variable.
		w.Exec("node", "-e", `https.get("`+privateURL+`", {headers: {authorization: "Bearer " + process.env.API_TOKEN}}, r => r.pipe(process.stdout))`).
			OK().StdoutIs("welcome")
	})
}

func TestDirectProgramsAreObserved(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, _ = enterNetLab(t, w)
		netWebServer(t, ":80")
		netServer(t, "tcp", ":5432")
		w.With("--observe").Sh(directCurl + "http://a.example.com/ && testhelper net-ask tcp b.example.com:5432 db").OK().
			StdoutIs("hello from a.example.comDB").StderrHas(`allowedDomains: ["a.example.com", "b.example.com:5432"]`).Lacks("denied")
		w.With("--observe").Sh(directCurl + "http://private.example.com/").Fails().StderrHas("observing does not open")
	})
}

func TestDirectProgramsFollowThePolicyLive(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, _ = enterNetLab(t, w)
		held := netListen(t, "tcp", ":7000")
		go func() {
			if conn, err := held.Accept(); err == nil {
				defer conn.Close()
				fmt.Fprint(conn, "HTTP/1.0 200 OK\r\n\r\nbegun\n")
				_, _ = io.Copy(io.Discard, conn)
			}
		}()
		if !w.Host.HasListener() { // a documented gap
			w = w.With("--allow-domain", "other.example.com")
		}
		p := w.Start(w.ExecCommand("sh", "-c", `exec 2>/dev/null; get() { curl -fsN --noproxy '*' http://a.example.com:7000/; }
			get || echo refused; until getent hosts a.example.com >address; do sleep 0.05; done
			get; curl -fsN --noproxy '*' "http://$(cut -d' ' -f1 address):7000/" || echo gone`))
		p.Await("refused")
		w.Sbx("allow", "domain", "a.example.com:7000").OK()
		p.Await("begun")
		w.Sbx("allow", "--remove", "domain", "a.example.com:7000").OK()
		p.Wait().OK().StdoutIs("refused\nbegun\ngone\n").StderrHas("denied lookup a.example.com", "denied connect a.example.com:7000")
	})
}

func TestDirectProgramsInASessionUseTheirOwnCallsProxy(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, _ = enterNetLab(t, w)
		_, requests := netWebServer(t, ":80")
		first := newSession(t, w, "direct", "--allow-domain", "a.example.com")
		second := newSession(t, w, "direct", "--allow-domain", "a.example.com", "--allow-domain", "b.example.com")

		first.call(directCurl + `http://a.example.com/; (until [ -e go ]; do sleep 0.05; done
			for name in b a; do ` + directCurl + `http://$name.example.com/; done >got; : >done) >/dev/null 2>&1 &`).OK().StdoutHas("hello from a")
		second.call(directCurl+"http://b.example.com/ http://a.example.com/").OK().StdoutHas("hello from b", "hello from a").Quiet()
		second.call(": >go; until [ -e done ]; do sleep 0.05; done").OK()
		w.WantFile("got", "hello from a.example.com")
		requests.want(t, "a.example.com", "b.example.com", "a.example.com", "a.example.com")
	})
}

func TestDirectNamesResolveWhateverTheHostsSettings(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, _ = enterNetLab(t, w)
		netWebServer(t, ":80")
		replaceInLab(t, w, "/etc/hosts", "127.0.0.1 localhost\n"+labPrivate+" listed.example.com\n")
		replaceInLab(t, w, "/etc/resolv.conf", "nameserver ::1\nnameserver 127.0.0.1\nsearch corp.example.com\noptions ndots:5 timeout:1 attempts:1\n")
		w = w.With("--allow-domain", "listed.example.com")

		w.With("--allow-domain", "*.example.com").Sh(directCurl+"http://a.example.com/ http://listed.example.com/").OK().StdoutHas("from a.example.com", "from listed.example.com").Quiet()
		w.Sh(directCurl + "http://example.org/").Fails().StderrHas("--allow-domain example.org").Lacks("corp")
	})
}

// As systemd-resolved has it.
func TestDirectNamesResolveWhereResolvConfIsALink(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		w.Need("curl")
		w, _ = enterNetLab(t, w)
		netWebServer(t, ":80")
		etc := w.Root + "/etc"
		for _, err := range []error{
			unix.Mount("", "/run", "tmpfs", 0, "mode=755"), os.Mkdir("/run/resolve", 0o755),
			os.WriteFile("/run/resolve/stub.conf", []byte("nameserver 127.0.0.1\n"), 0o644),
			os.Mkdir(etc, 0o755), os.Symlink("../run/resolve/stub.conf", etc+"/resolv.conf"),
			os.WriteFile(etc+"/nsswitch.conf", []byte("hosts: files dns\n"), 0o644),
			unix.Mount(etc, "/etc", "", unix.MS_BIND, ""),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		w.With("--allow-domain", "a.example.com").Sh(directCurl + "http://a.example.com/").OK().StdoutIs("hello from a.example.com").Quiet()
	})
}

// ssh needs an account, which the harness's own user lacks.
func TestDirectSSH(t *testing.T) {
	harness.EachHost(t, func(t *testing.T, w *harness.World) {
		account, err := user.Current()
		if err != nil {
			t.Fatal(err)
		}
		w.Need("ssh")
		w, _ = enterNetLab(t, w)
		w, socket := gitAgent(t, w)
		port := netPort(gitServeSSH(t, w))
		w.Write("known", "[loopback.example.com]:"+port+" "+w.Read("~/host-key.pub"))
		flags := []string{"--allow-socket", socket, "--allow-address", "127.0.0.1"}
		line := "ssh -F none -o BatchMode=yes -o UserKnownHostsFile=known -p " + port + " " + account.Username + "@loopback.example.com echo reached"

		newJob(t, w, strings.Join(flags, " "), line).follow("loopback.example.com:" + port).StdoutIs("reached\n")
		w.With(flags...).With("--allow-domain", "loopback.example.com:"+port).Sh(line).OK().StdoutIs("reached\n").Quiet()
	}, toolchainOwner())
}
