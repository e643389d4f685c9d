// Package mockmodel is a scripted language model for real coding agents. It
// makes the tool calls of its script one after another, and records what the
// agent answers. It speaks Anthropic's, OpenAI's and Google's protocols.
package mockmodel

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Input holds a tool's arguments.
type Input map[string]any

// Call is one step of a script.
type Call struct {
	Tool  string
	Input Input
	// Text takes the place of Input for a tool that reads free text, as Codex's
	// apply_patch does.
	Text string
	// Later, if set, makes the call when its turn comes, from the results so far.
	// It runs on the server's goroutine, while the agent waits.
	Later func(earlier []Result) Call
}

// Result is what the agent told the model of one call.
type Result struct {
	Text string
	// Failed is set if the agent marked the result as an error. OpenAI's
	// protocol has no such mark.
	Failed bool
}

// Model is a server on loopback. It ends with the test.
type Model struct {
	// URL has no path.
	URL string
	// Authority is the certificate, as PEM, that signed a TLS server's.
	Authority string

	mu      sync.Mutex
	script  []Call
	results []Result
	keys    []string
	tools   []string
	said    strings.Builder
}

// Start serves a script over plain HTTP.
func Start(t testing.TB, script ...Call) *Model {
	m := &Model{script: script}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

// Results are those of the calls answered so far, in the script's order.
func (m *Model) Results() []Result { return locked(m, &m.results) }

// Keys are the different API keys that requests have carried.
func (m *Model) Keys() []string { return locked(m, &m.keys) }

// Tools are the names of the tools that the agent offered.
func (m *Model) Tools() []string { return locked(m, &m.tools) }

// Steps is the length of the script.
func (m *Model) Steps() int { return len(m.script) }

// Heard reports whether text was anywhere in any request, as JSON spells it.
func (m *Model) Heard(text string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Contains(m.said.String(), text)
}

func locked[T any](m *Model, list *[]T) []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(*list)
}

// turn is what a request says, in any protocol.
type turn struct {
	tools   []string
	results []Result
}

// protocol reads a request, and writes the events of an answer. A nil call ends
// the conversation.
type protocol struct {
	read  func(body []byte) (turn, error)
	write func(out events, id string, call *Call)
}

func protocolOf(path string) (protocol, bool) {
	switch {
	case strings.HasSuffix(path, "/messages"):
		return protocol{readAnthropic, writeAnthropic}, true
	case strings.HasSuffix(path, "/responses"):
		return protocol{readOpenAI, writeOpenAI}, true
	case strings.HasSuffix(path, ":streamGenerateContent"):
		return protocol{readGoogle, writeGoogle}, true
	}
	return protocol{}, false
}

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	m.record(r.Header, body)
	wire, known := protocolOf(r.URL.Path)
	if !known || r.Method != http.MethodPost {
		http.NotFound(w, r)
		return
	}
	said, err := wire.read(body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	wire.write(events{w}, fmt.Sprintf("call_%d", len(said.results)), m.next(said))
}

func (m *Model) record(header http.Header, body []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.said.Write(body)
	key := cmp.Or(header.Get("X-Api-Key"), header.Get("X-Goog-Api-Key"), strings.TrimPrefix(header.Get("Authorization"), "Bearer "))
	if key != "" && !slices.Contains(m.keys, key) {
		m.keys = append(m.keys, key)
	}
}

// next goes by the number of results in the request, so a retry gets the same
// call. A request without tools is a side question, such as one for a title.
func (m *Model) next(said turn) *Call {
	if len(said.tools) == 0 {
		return nil
	}
	m.mu.Lock()
	m.tools = said.tools
	// An agent may shorten old results, so each is kept as it first came.
	m.results = append(m.results, said.results[min(len(m.results), len(said.results)):]...)
	m.mu.Unlock()
	if len(said.results) >= len(m.script) {
		return nil
	}
	call := m.script[len(said.results)]
	if call.Later != nil {
		call = call.Later(m.Results())
	}
	return &call
}

// events writes server-sent events.
type events struct{ out io.Writer }

func (e events) send(name string, data Input) {
	if name != "" {
		data["type"] = name
		fmt.Fprintf(e.out, "event: %s\n", name)
	}
	fmt.Fprintf(e.out, "data: %s\n\n", encode(data))
}

func encode(input Input) string {
	encoded, _ := json.Marshal(input)
	return string(encoded)
}
