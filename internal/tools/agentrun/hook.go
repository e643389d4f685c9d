package agentrun

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"sync"

	"github.com/sbx-run/sbx/internal/execute"
	"github.com/sbx-run/sbx/internal/gate/agent"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/netproxy"
	"github.com/sbx-run/sbx/profile"
)

// HookCommand is the subcommand that the agent's private settings name.
const HookCommand = "run-hook"

const hookPath = "/agent"

// serveHook answers the hook on the proxy's own host. It takes one event at a time,
// which bounds what the sandbox can make it hold.
func serveHook(name agent.Agent, whole *execute.Agent) func(*netproxy.Config) {
	first := whole.Policy.Profile
	current, stamp := first, ""
	hook := agent.RunHook{Agent: name, Steps: whole, Profile: func() *profile.Profile {
		if now, _ := first.SourcesStamp(); now != stamp {
			// As with domains, the old rules stay while the new ones do not load.
			if update, err := first.Reread(); err == nil {
				current, stamp = update.Profile, now
			}
		}
		return current
	}}
	var mu sync.Mutex
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		var event agent.Event
		var answer []byte
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, agent.MaxEvent)).Decode(&event)
		if err == nil {
			answer, err = hook.Answer(event)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(answer) // the hook has gone, which blocks the call
	})
	return func(config *netproxy.Config) {
		config.LocalHandler = run.AlsoServing(config.LocalHandler, hookPath, handler)
	}
}

// Forward is the hook's side: it sends a payload to the run, and returns the answer.
func Forward(ctx context.Context, name agent.Agent, after bool, from io.Reader) ([]byte, error) {
	proxy, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil || proxy.Host == "" || !run.Inside() {
		return nil, errors.New("this hook works only inside \"sbx run\", with its HTTP_PROXY")
	}
	payload, err := io.ReadAll(io.LimitReader(from, agent.MaxEvent))
	if err != nil {
		return nil, err
	}
	body, err := json.Marshal(name.NewEvent(after, payload))
	if err != nil {
		return nil, fmt.Errorf("standard input is not a hook's JSON object of at most %d MiB", agent.MaxEvent>>20)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, run.OuterURL+hookPath, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, agent.MaxEvent))
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(string(bytes.TrimSpace(answer)))
	}
	return answer, err
}
