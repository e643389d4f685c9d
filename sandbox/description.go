package sandbox

// Description says what a host guarantees and how. Its JSON form is part of
// "sbx doctor --json" and of reports.
type Description struct {
	// Backend is "landlock" or "seatbelt".
	Backend string `json:"backend"`
	Kernel  string `json:"kernel"`
	// LandlockABI is zero on macOS.
	LandlockABI int `json:"landlockABI,omitempty"`
	// Mechanisms are those in use: landlock, seccomp, enclosure, supervisor, seatbelt.
	Mechanisms []string `json:"mechanisms"`
	// Missing are the mechanisms that this host withholds.
	Missing    []Missing   `json:"missing"`
	Guarantees []Guarantee `json:"guarantees"`
	Gaps       []Gap       `json:"gaps"`
	// ObservesFiles is false where file denials cannot be reported.
	ObservesFiles bool `json:"observesFiles"`
}

// MechanismEnclosure is the name that reports give to Linux's namespaces.
const MechanismEnclosure = "enclosure"

// Missing is a mechanism that a host withholds.
type Missing struct {
	Mechanism string `json:"mechanism"`
	Cause     string `json:"cause"`
	Remedy    string `json:"remedy"`
}

// Guarantee is one promise and the mechanism that keeps it.
type Guarantee struct {
	Name      string `json:"name"`
	Mechanism string `json:"mechanism"`
}

// Gap is a default that a host cannot enforce.
type Gap struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

// The gaps that other packages act on.
const (
	// GapAbsentAutoRun: auto-run files that do not exist can be created.
	GapAbsentAutoRun = "absent-auto-run"
	// GapNewDeniedNames: a file that denyNames matches can be created.
	GapNewDeniedNames = "new-denied-names"
	// GapMasksDeny: the files that maskNames matches are denied instead.
	GapMasksDeny = "masks-deny"
	// GapHostSockets: Unix sockets outside the hidden directories are reachable.
	GapHostSockets = "host-sockets"
	// GapSharedLoopback: the host's loopback services are reachable.
	GapSharedLoopback = "shared-loopback"
	// GapProcessEnvironments: other processes' environments may be readable.
	GapProcessEnvironments = "process-environments"
)
