package netproxy

import _ "github.com/sbx-run/sbx/netproxy/internal/inertca" // replaces goproxy's public authority
