package cirunner

import "github.com/sbx-run/sbx/profile/access"

// gitLabRules closes the directory beside the checkout in which the runner keeps
// file variables, git's credentials and the variables for later stages.
func (r Runner) gitLabRules() []access.Rule {
	var rules []access.Rule
	for _, project := range r.Paths("CI_PROJECT_DIR") {
		rules = secret("the job's files", project+".tmp")
	}
	return append(rules, opened(access.AllowRead, "the server's certificate", r.Paths("CI_SERVER_TLS_CA_FILE")...)...)
}
