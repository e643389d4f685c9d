package execute

import (
	"github.com/sbx-run/sbx/internal/base/version"
	"github.com/sbx-run/sbx/internal/run"
	"github.com/sbx-run/sbx/internal/run/limits"
	"github.com/sbx-run/sbx/sandbox"
)

// Diagnosis is what "sbx doctor" reports. Its lists are never nil.
type Diagnosis struct {
	Version    int    `json:"version"`
	SbxVersion string `json:"sbx"`
	Usable     bool   `json:"usable"`
	Nested     bool   `json:"nested"`
	Verdict    string `json:"verdict"`
	sandbox.Description
	Limits []limits.Limit `json:"limits"`
}

// Diagnose finds out what a run would get here.
func Diagnose() Diagnosis {
	host := Diagnosis{Version: 1, SbxVersion: version.String(), Usable: true, Limits: []limits.Limit{}}
	if run.Inside() {
		host.Nested, host.Description = true, run.OuterSandbox()
		host.Verdict = "This is inside an sbx sandbox, whose policy applies to every command. Run sbx doctor outside it to examine the host."
		return host
	}
	var err error
	host.Description, err = run.Describe()
	host.Mechanisms, host.Missing = orEmpty(host.Mechanisms), orEmpty(host.Missing)
	host.Guarantees, host.Gaps = orEmpty(host.Guarantees), orEmpty(host.Gaps)
	if err != nil {
		host.Usable, host.Verdict = false, "sbx cannot run commands here: "+err.Error()
		return host
	}
	host.Limits = limits.Describe()
	host.Verdict = "sbx can run commands here."
	if !host.ObservesFiles {
		host.Verdict += " It cannot observe file denials, so --explain and sbx learn report only network denials."
	}
	return host
}
