package run

import "net/http"

// Placeholder returns what the command holds in place of a secret, or "".
func (r *Run) Placeholder(name string) string {
	placeholder, _ := r.broker.Mask(name, "")
	return placeholder
}

// Conceal returns text with each secret's placeholder in place of its value.
func (r *Run) Conceal(text string) string { return r.broker.Conceal(text) }

// Surroundings returns the parts of the Outcome that are settled before the
// command starts. A handler of the command's requests may call it.
func (r *Run) Surroundings() Outcome {
	return Outcome{Sandbox: r.outcome.Sandbox, Withheld: r.outcome.Withheld, Provided: r.outcome.Provided}
}

// OuterURL is where a process in the sandbox reaches the run, through its proxy.
const OuterURL = "http://" + outerHost

// AlsoServing returns a handler for the proxy's own host that gives one path to extra.
func AlsoServing(usual http.Handler, path string, extra http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", usual)
	mux.Handle(path, extra)
	return mux
}
