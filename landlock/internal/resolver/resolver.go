// Package resolver answers a command's DNS queries without asking anybody. An allowed name
// gets a loopback address of its own, a stand-in, and any other name does not exist.
//
// That only steers. The closed network keeps the command in, and the proxy judges each
// connection to a stand-in by its name.
package resolver

import (
	"hash/fnv"
	"net/netip"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sbx-run/sbx/profile"
)

const (
	// MaxNames bounds the names that get a stand-in.
	MaxNames = 16384
	// MaxQuery is more than the longest query takes.
	MaxQuery = 1500
	// seconds is how long an answer may be kept. Nothing breaks if it is kept longer.
	seconds = 5
)

// Config is what a Resolver works with. It calls one function at a time.
type Config struct {
	// Block is any address in the /16 that stand-ins come from. The first 256 are left out.
	Block netip.Addr
	// Machine is this machine's name, which leads to loopback unless it is allowed.
	Machine string
	// Settings are those that the command's resolver follows.
	Settings Settings

	Allows func(name string) bool
	Refuse func(name string)
	// Answering is called before each answer with a stand-in, and Full when none is left.
	Answering func(name string, standIn netip.Addr)
	Full      func()
}

// Resolver is safe for concurrent use.
type Resolver struct {
	config Config

	mu sync.Mutex
	// names never loses or changes an entry, since clients keep addresses for good.
	names map[netip.Addr]string
	// meant are the names that were seen with a search domain added, and refused those that
	// were not allowed, with whether that has been reported.
	meant, refused map[string]bool
}

// New returns a Resolver that has answered nothing yet.
func New(config Config) *Resolver {
	return &Resolver{config: config, names: map[netip.Addr]string{}, meant: map[string]bool{}, refused: map[string]bool{}}
}

// NameOf returns the name that an address stands in for, or "".
func (r *Resolver) NameOf(standIn netip.Addr) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.names[standIn]
}

// Answer returns the reply to a query, or nil if it is none.
func (r *Resolver) Answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, OpCode: header.OpCode, Response: true, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	question, err := parser.Question()
	if err != nil || header.OpCode != 0 || question.Class != dnsmessage.ClassINET {
		reply.RCode = dnsmessage.RCodeFormatError
	} else {
		var address netip.Addr
		reply.Questions = []dnsmessage.Question{question}
		if address, reply.RCode = r.resolve(question); address.IsValid() {
			reply.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: seconds},
				Body:   &dnsmessage.AResource{A: address.As4()},
			}}
		}
	}
	packed, _ := reply.Pack() // without a reply the client gives up by itself
	return packed
}

// resolve has only IPv4 addresses. For any other type an empty success makes clients use those.
func (r *Resolver) resolve(question dnsmessage.Question) (netip.Addr, dnsmessage.RCode) {
	r.mu.Lock()
	defer r.mu.Unlock()
	host, err := profile.ParseHost(question.Name.String())
	name := host.Name
	switch {
	case err != nil || name == "" || strings.HasSuffix(name, ".arpa") && question.Type == dnsmessage.TypePTR:
		return netip.Addr{}, dnsmessage.RCodeNameError
	case question.Type != dnsmessage.TypeA:
		return netip.Addr{}, dnsmessage.RCodeSuccess
	case strings.HasSuffix("."+name, ".localhost"), strings.EqualFold(name, r.config.Machine) && !r.config.Allows(name):
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), dnsmessage.RCodeSuccess
	case !r.judge(name):
		return netip.Addr{}, dnsmessage.RCodeNameError
	}
	standIn, ok := r.standIn(name)
	if !ok {
		r.config.Full()
		return netip.Addr{}, dnsmessage.RCodeServerFailure
	}
	r.config.Answering(name, standIn)
	return standIn, dnsmessage.RCodeSuccess
}

// judge reports whether a name gets an address, and refuses the name that the program meant.
// Clients try that name both as it is and with each search domain added, so one that ends
// in a search domain counts as meant only once it has been seen with another.
func (r *Resolver) judge(name string) bool {
	if len(r.meant)+len(r.refused) > MaxNames {
		clear(r.meant)
		clear(r.refused)
	}
	short, expanded := r.config.Settings.withoutSearchDomain(name)
	expanded = expanded && !r.meant[name]
	if dots := strings.Count(short, "."); expanded && dots > 0 {
		r.meant[short] = true
		allowed := r.config.Allows(short)
		reported, refused := r.refused[short]
		if refused && !reported && !allowed {
			r.refused[short] = true
			r.config.Refuse(short)
		}
		// A wildcard must not take the place of the name that was meant.
		if refused && !allowed || allowed && dots < r.config.Settings.Dots {
			return false
		}
	}
	if r.config.Allows(name) {
		return true
	}
	if r.refused[name] = !expanded; !expanded {
		r.config.Refuse(name)
	}
	return false
}

// standIn starts from the name's hash, so that a name keeps its address from run to run.
func (r *Resolver) standIn(name string) (netip.Addr, bool) {
	hash := fnv.New32a()
	_, _ = hash.Write([]byte(name))
	for n, block := uint16(hash.Sum32()), r.config.Block.As4(); ; n++ {
		address := netip.AddrFrom4([4]byte{block[0], block[1], byte(n >> 8), byte(n)})
		switch holder := r.names[address]; {
		case holder == name:
			return address, true
		case holder != "" || n>>8 == 0 || byte(n) == 0xff: // the last could be the broadcast address
		case len(r.names) >= MaxNames:
			return netip.Addr{}, false
		default:
			r.names[address] = name
			return address, true
		}
	}
}
