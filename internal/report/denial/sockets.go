package denial

import (
	"path/filepath"
	"strings"
)

// HostAccess names the service behind a socket if a client of it can run
// commands outside the sandbox, and returns "" otherwise. It goes by the usual
// names, so "" is no assurance.
func HostAccess(socket string) string {
	name, dir := filepath.Base(socket), filepath.Base(filepath.Dir(socket))
	for _, engine := range []string{"docker", "podman", "containerd", "crio", "buildkit", "libvirt", "virtqemud", "snapd", "lxd", "incus"} {
		if strings.HasPrefix(name, engine) || dir == engine {
			return engine
		}
	}
	switch {
	case name == "bus" || name == "system_bus_socket":
		return "D-Bus"
	case dir == "systemd" && name == "private":
		return "systemd"
	case strings.HasPrefix(dir, "tmux-"):
		return "tmux"
	case dir == ".X11-unix":
		return "the X server"
	case strings.HasPrefix(name, "vscode-ipc"):
		return "the editor"
	case dir == "WSL":
		return "Windows interop"
	}
	return ""
}

// isKeyAgent recognises ssh-agent, gpg-agent and keyring daemons.
func isKeyAgent(socket string) bool {
	name, dir := filepath.Base(socket), filepath.Base(filepath.Dir(socket))
	return strings.Contains(name, "agent") || dir == "agent" || dir == "keyring" || dir == "gnupg" || strings.HasPrefix(dir, "ssh-")
}

func socketRemedy(socket string) remedy {
	if !strings.HasPrefix(socket, "/") {
		return remedy{note: "only a socket with a path can be granted"}
	}
	if service := HostAccess(socket); service != "" {
		return remedy{note: "access to " + service + " equals full access to the host, so sbx suggests no grant"}
	}
	if isKeyAgent(socket) {
		return remedy{note: "an agent signs with your keys, so sbx suggests no grant"}
	}
	return remedy{grant: Grant{AllowSocket, socket}}
}
