package profile

import "path/filepath"

// AllowedOrigin is the origin of every setting that "sbx allow" has stored.
const AllowedOrigin = "sbx allow"

// StagingName is where sbx prepares a new .sbx.yaml. It is protected like that
// file, so that a running command cannot take hold of the new one.
const StagingName = FileName + ".new"

// AllowedFile returns the policy file that holds the user's grants for one
// workspace. It lies in the state directory, which no sandbox can reach.
func (d Dirs) AllowedFile(workspace string) string {
	return filepath.Join(d.State, "allowed", hash([]byte(workspace))+".yaml")
}
