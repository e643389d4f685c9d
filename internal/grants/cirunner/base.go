package cirunner

import (
	"bytes"
	"cmp"
	"crypto/sha1" //nolint:gosec // it is git's name for an object
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/sbx-run/sbx/internal/base/safefile"
	"github.com/sbx-run/sbx/profile"
)

const (
	maxEvent  = 32 << 20
	maxObject = 16 << 20
)

// BaseCommit returns the commit whose policy the job must obey: the one that a pull
// request is to be merged into, and otherwise the one that the job is for.
func (r Runner) BaseCommit(paths *safefile.Resolver) (string, error) {
	switch {
	case r.IsGitLab() && r.Getenv("CI_MERGE_REQUEST_IID")+r.Getenv("CI_MERGE_REQUEST_DIFF_BASE_SHA") != "":
		return cmp.Or(r.Getenv("CI_MERGE_REQUEST_TARGET_BRANCH_SHA"), r.Getenv("CI_MERGE_REQUEST_DIFF_BASE_SHA")), nil
	case r.IsGitLab():
		return r.Getenv("CI_COMMIT_SHA"), nil
	case !r.IsGitHub():
		return "", errors.New(`only GitHub Actions and GitLab say what the base is; name it, as in --base-policy="$(git rev-parse origin/main)"`)
	}
	var event struct {
		PullRequest *struct{ Base struct{ SHA string } } `json:"pull_request"`
		MergeGroup  *struct {
			BaseSHA string `json:"base_sha"`
		} `json:"merge_group"`
	}
	content, err := paths.Read(r.Getenv("GITHUB_EVENT_PATH"), maxEvent)
	if err == nil {
		err = json.Unmarshal(content, &event)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot read the event in GITHUB_EVENT_PATH: %w; name the commit, as in --base-policy=COMMIT", err)
	case event.PullRequest != nil:
		return event.PullRequest.Base.SHA, nil
	case event.MergeGroup != nil:
		return event.MergeGroup.BaseSHA, nil
	case r.Getenv("GITHUB_BASE_REF") != "": // GITHUB_SHA would be the pull request's own
		return "", errors.New("the event in GITHUB_EVENT_PATH names no base commit; name it, as in --base-policy=COMMIT")
	}
	return r.Getenv("GITHUB_SHA"), nil
}

// BasePolicy returns the workspace's policy file as it is in a commit, or nil if that
// has none. An earlier step could write the repository's objects and refs, so the
// commit is named by its hash, and every object is checked against its own.
func BasePolicy(paths *safefile.Resolver, workspace, commit string) (*profile.Text, error) {
	commit = strings.ToLower(commit)
	id, err := hex.DecodeString(commit)
	if err != nil || len(id) != sha1.Size && len(id) != sha256.Size {
		return nil, fmt.Errorf(`%q is not a commit's whole hash, and a step could move a branch; give the hash, as in --base-policy="$(git rev-parse origin/main)"`, commit)
	}
	repo, err := openRepository(paths, workspace)
	if err != nil {
		return nil, err
	}
	content, err := repo.object("commit", id)
	if err != nil {
		return nil, fmt.Errorf("%w; check out the base too, with \"fetch-depth: 0\" on GitHub or GIT_DEPTH: \"0\" on GitLab", err)
	}
	tree, _, _ := strings.Cut(strings.TrimPrefix(string(content), "tree "), "\n")
	if id, err = hex.DecodeString(tree); err != nil {
		return nil, fmt.Errorf("the commit %s names no tree", commit)
	}
	mode := ""
	for name := range strings.SplitSeq(repo.prefix+profile.FileName, "/") {
		if content, err = repo.object("tree", id); err != nil {
			return nil, err
		}
		if mode, id = findInTree(content, name, len(id)); id == nil {
			return nil, nil
		}
	}
	name := fmt.Sprintf("%.7s:%s", commit, profile.FileName)
	if !strings.HasPrefix(mode, "100") {
		return nil, fmt.Errorf("%s is a link or a directory; make it a plain file", name)
	}
	content, err = repo.object("blob", id)
	return &profile.Text{Name: name, Content: content}, err
}

// findInTree reads entries of the form "MODE NAME\0HASH".
func findInTree(tree []byte, name string, hashSize int) (mode string, id []byte) {
	for {
		head, rest, found := bytes.Cut(tree, []byte{0})
		if !found || len(rest) < hashSize {
			return "", nil
		}
		if mode, entry, _ := strings.Cut(string(head), " "); entry == name {
			return mode, rest[:hashSize]
		}
		tree = rest[hashSize:]
	}
}

// repository reads objects through git, which knows how they are packed.
type repository struct {
	git, dir string
	// prefix is the way from the top of the checkout to dir: empty, or ending in a slash.
	prefix string
}

func openRepository(paths *safefile.Resolver, workspace string) (repository, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return repository{}, fmt.Errorf("%w; install git", err)
	}
	found, err := paths.Resolve(git)
	if err != nil || paths.Tainted(found.Path) {
		return repository{}, fmt.Errorf("a sandboxed command could have written %s; take its directory off PATH", git)
	}
	repo := repository{git: git, dir: workspace}
	prefix, err := repo.run("rev-parse", "--show-prefix")
	repo.prefix = strings.TrimSuffix(string(prefix), "\n")
	return repo, err
}

func (r repository) object(kind string, id []byte) ([]byte, error) {
	content, err := r.run("cat-file", kind, hex.EncodeToString(id))
	if err != nil {
		return nil, fmt.Errorf("cannot read the %s %x: %w", kind, id, err)
	}
	digest := sha256.New()
	if len(id) == sha1.Size {
		digest = sha1.New() //nolint:gosec // as above
	}
	_, _ = fmt.Fprintf(digest, "%s %d\x00%s", kind, len(content), content)
	if !bytes.Equal(digest.Sum(nil), id) {
		return nil, fmt.Errorf("the %s %x does not match its hash, so the repository has been tampered with", kind, id)
	}
	return content, nil
}

func (r repository) run(args ...string) ([]byte, error) {
	// In a container the checkout belongs to another user, which git would refuse.
	cmd := exec.Command(r.git, append([]string{"--no-replace-objects", "-c", "safe.directory=" + r.dir, "-C", r.dir}, args...)...)
	var complaint strings.Builder
	cmd.Stderr = &complaint
	cmd.Env = append(os.Environ(), "GIT_TERMINAL_PROMPT=0")
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(out, maxObject))
	if err = errors.Join(err, out.Close(), cmd.Wait()); err != nil {
		firstLine, _, _ := strings.Cut(complaint.String(), "\n")
		return nil, fmt.Errorf("git %s: %.200s", args[0], cmp.Or(firstLine, err.Error()))
	}
	return content, nil
}
