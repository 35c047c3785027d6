// Package githost serves Git repositories over smart HTTP, public or behind
// basic authentication, and commits directories to them.
package githost

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9_-]+(/[A-Za-z0-9_-]+)*$`)

// Push is a commit to make.
type Push struct {
	// Repository is served as /Repository.git. The first push creates it.
	Repository string
	Branch     string
	// Dir becomes the whole content of the branch.
	Dir string
	// Auth, as USER:PASSWORD, makes the repository private from now on.
	Auth string
}

// Host keeps bare repositories in a directory.
type Host struct {
	dir, git string
	mu       sync.Mutex
	auth     map[string]string
}

// New returns a host with no repositories.
func New(dir string) (*Host, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	return &Host{dir: dir, git: git, auth: map[string]string{}}, os.MkdirAll(dir, 0o755)
}

// environment keeps the user's own Git configuration out.
func environment() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=lab", "GIT_AUTHOR_EMAIL=lab@lab.test", "GIT_COMMITTER_NAME=lab", "GIT_COMMITTER_EMAIL=lab@lab.test",
	}
}

// Push makes a commit and returns its hash.
func (h *Host) Push(p Push) (string, error) {
	if !validName.MatchString(p.Repository) {
		return "", fmt.Errorf("%q can't name a repository: use letters, digits, dashes and slashes, and leave out .git", p.Repository)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	repository, ref := filepath.Join(h.dir, p.Repository+".git"), "refs/heads/"+p.Branch
	var err error
	// After a failure, git does nothing more.
	git := func(args ...string) string {
		if err != nil {
			return ""
		}
		var stdout, stderr bytes.Buffer
		cmd := exec.Command(h.git, args...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.Dir, append(environment(), "GIT_DIR="+repository), &stdout, &stderr
		if err = cmd.Run(); err != nil {
			err = fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, &stderr)
		}
		return strings.TrimSpace(stdout.String())
	}
	if _, missing := os.Stat(repository); missing != nil {
		git("init", "--bare", "--template=", "--initial-branch="+p.Branch, repository)
	}
	git("read-tree", "--empty")
	git("--work-tree=.", "add", "--all", "--force")
	args := []string{"commit-tree", "-m", "Push from the lab", git("write-tree")}
	if parent := git("for-each-ref", "--format=%(objectname)", ref); parent != "" {
		args = append(args, "-p", parent)
	}
	commit := git(args...)
	git("update-ref", ref, commit)
	if err == nil && p.Auth != "" {
		h.auth[p.Repository] = p.Auth
	}
	return commit, err
}

func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, _, found := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), ".git/")
	if !found || !validName.MatchString(name) {
		http.NotFound(w, r)
		return
	}
	h.mu.Lock()
	want := h.auth[name]
	h.mu.Unlock()
	if user, password, _ := r.BasicAuth(); want != "" && user+":"+password != want {
		w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	backend := cgi.Handler{
		Path: h.git, Args: []string{"http-backend"},
		Env: append(environment(), "GIT_PROJECT_ROOT="+h.dir, "GIT_HTTP_EXPORT_ALL=1"),
	}
	backend.ServeHTTP(w, r)
}
