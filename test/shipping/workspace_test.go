//go:build e2e && full

package shipping

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// The oldest versions that the module supports. The others are in terraformTools.
const (
	oldestTerraform = "oldest-terraform"
	oldestTofu      = "oldest-tofu"
)

// terraformTools returns a conda environment with both tools, the provider and moto.
func terraformTools(t *testing.T) string {
	t.Helper()
	return condaEnvironment(t, "terraform", "terraform=1.15.5", "opentofu=1.11.5", "terraform-provider-aws=6.46.0", "moto=5.1", "flask", "flask-cors")
}

func oldestTools(t *testing.T) string {
	t.Helper()
	return condaEnvironment(t, "terraform-oldest", "terraform=1.9.1", "opentofu=1.9.1", "terraform-provider-aws=5.81.0")
}

var installing sync.Mutex

func condaEnvironment(t *testing.T, name string, packages ...string) string {
	t.Helper()
	installing.Lock()
	defer installing.Unlock()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(cache, "nodeboot", "tools", name)
	marker, want := dir+".done", strings.Join(packages, " ")
	if got, err := os.ReadFile(marker); err == nil && string(got) == want {
		return dir
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	args := append([]string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}, packages...)
	if out, err := exec.Command("micromamba", args...).CombinedOutput(); err != nil {
		t.Fatalf("micromamba: %v\n%s", err, out)
	}
	if err := os.WriteFile(marker, []byte(want), 0o644); err != nil {
		t.Fatal(err)
	}
	return dir
}

// startMoto starts an empty AWS on loopback, and returns a configuration that leads to it.
func startMoto(t *testing.T) aws.Config {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	moto := exec.Command(filepath.Join(terraformTools(t), "bin", "python"), filepath.Join("testdata", "serve_moto.py"), "--host", "127.0.0.1", "--port", port)
	moto.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := moto.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = moto.Process.Kill()
		_ = moto.Wait()
	})
	url := "http://127.0.0.1:" + port
	lab.Within(t, 3*time.Minute, "moto answers", func() error {
		response, err := http.Get(url + "/moto-api/")
		if err != nil {
			return err
		}
		return response.Body.Close()
	})
	return aws.Config{Region: lab.Region, BaseEndpoint: &url, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
}

// A workspace is one directory of a copy of terraform/, ready for one of the tools.
type workspace struct {
	program string
	dir     string
	env     []string
}

// newWorkspace prepares terraform/dir, or else testdata/dir. The tool is terraform or tofu,
// with provider 6, or oldestTerraform or oldestTofu, with provider 5.
func newWorkspace(t *testing.T, tool, dir string, moto aws.Config) *workspace {
	t.Helper()
	tools, home := terraformTools(t), t.TempDir()
	tool, oldest := strings.CutPrefix(tool, "oldest-")
	if oldest {
		tools = oldestTools(t)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	copied := filepath.Join(home, "terraform")
	must(os.CopyFS(copied, os.DirFS(filepath.Join(lab.Checkout(t), "terraform"))))
	if _, err := os.Stat(filepath.Join(copied, dir)); err != nil {
		must(os.CopyFS(filepath.Join(copied, dir), os.DirFS(filepath.Join("testdata", dir))))
	}

	// Each tool looks for hashicorp/aws under its own registry's name.
	mirror := filepath.Join(home, "providers")
	providers, err := fs.Glob(os.DirFS(filepath.Join(tools, "plugins/registry.terraform.io")), "hashicorp/aws/*/*/terraform-provider-aws_*")
	if err != nil || len(providers) != 1 {
		t.Fatalf("the providers in %s are %q: %v", tools, providers, err)
	}
	provider := providers[0]
	for _, registry := range []string{"registry.terraform.io", "registry.opentofu.org"} {
		link := filepath.Join(mirror, registry, provider)
		must(os.MkdirAll(filepath.Dir(link), 0o755))
		must(os.Symlink(filepath.Join(tools, "plugins/registry.terraform.io", provider), link))
	}
	settings := filepath.Join(home, "settings.tfrc")
	must(os.WriteFile(settings, fmt.Appendf(nil, "provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", mirror), 0o644))

	url := *moto.BaseEndpoint
	w := &workspace{
		program: filepath.Join(tools, "bin", tool),
		dir:     filepath.Join(copied, dir),
		env: []string{
			"HOME=" + home, "PATH=" + os.Getenv("PATH"), "TF_CLI_CONFIG_FILE=" + settings, "TF_INPUT=0", "TF_CLI_ARGS=-no-color", "CHECKPOINT_DISABLE=1",
			"AWS_ENDPOINT_URL=" + url, "AWS_REGION=" + moto.Region, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_EC2_METADATA_DISABLED=true",
			// Some of S3's calls put the account in front of the host. Nothing may leave the machine.
			"HTTP_PROXY=" + url, "HTTPS_PROXY=" + url,
			// moto answers a call that it lacks with an error that the provider would retry for an hour.
			"AWS_MAX_ATTEMPTS=6",
			// Each command starts the provider several times, and much of a start is garbage collection.
			"GOGC=400",
		},
	}
	w.run(t, "init")

	// With hashes in the lock file, every command would first read the whole provider to check them.
	lock := filepath.Join(w.dir, ".terraform.lock.hcl")
	if text, err := os.ReadFile(lock); !os.IsNotExist(err) {
		must(err)
		must(os.WriteFile(lock, regexp.MustCompile(`hashes = \[[^]]*\]`).ReplaceAll(text, nil), 0o644))
	}
	return w
}

// useModule replaces the workspace's module with that of a commit, or of the checkout for "". The state stays.
func (w *workspace) useModule(t *testing.T, commit string) {
	t.Helper()
	old, err := filepath.Glob(filepath.Join(w.dir, "*.tf"))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range append(old, filepath.Join(w.dir, "modules")) {
		if err := os.RemoveAll(path); err != nil {
			t.Fatal(err)
		}
	}
	archive := filepath.Join(t.TempDir(), "module.tar")
	pack := []string{"git", "-C", lab.Checkout(t), "archive", "--output", archive, commit, "terraform"}
	if commit == "" {
		pack = []string{"tar", "-C", lab.Checkout(t), "--create", "--file", archive, "terraform"}
	}
	for _, args := range [][]string{pack, {"tar", "-C", filepath.Dir(w.dir), "--extract", "--file", archive}} {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s", args, err, out)
		}
	}
	w.run(t, "get")
}

// set replaces the variables for later commands.
func (w *workspace) set(t *testing.T, variables map[string]any) {
	t.Helper()
	text, err := json.Marshal(variables)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(w.dir, "terraform.tfvars.json"), text, 0o644); err != nil {
		t.Fatal(err)
	}
}

func (w *workspace) try(args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.Command(w.program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.dir, w.env, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s%s", filepath.Base(w.program), strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (w *workspace) run(t *testing.T, args ...string) string {
	t.Helper()
	out, err := w.try(args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func (w *workspace) apply(t *testing.T) {
	t.Helper()
	w.run(t, "apply", "-auto-approve")
}

func (w *workspace) requireEmptyPlan(t *testing.T) {
	t.Helper()
	w.run(t, "plan", "-detailed-exitcode")
}

// requireRefusal checks that a plan fails with a message that has each of the phrases.
func (w *workspace) requireRefusal(t *testing.T, phrases []string, flags ...string) {
	t.Helper()
	_, err := w.try(append([]string{"plan"}, flags...)...)
	if err == nil {
		t.Fatalf("the plan succeeded, want a refusal with %q", phrases)
	}
	// The plan comes before the errors, and the tools wrap their messages.
	_, message, _ := strings.Cut(err.Error(), "Error: ")
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(message), " "), phrase) {
			t.Fatalf("want a refusal with %q, got: %.4000s", phrase, message)
		}
	}
}

func terraformOutput[T any](t *testing.T, w *workspace, name string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(w.run(t, "output", "-json", name)), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// requireOrder checks that Terraform makes one resource after another, and deletes it first. Both are named as TYPE.NAME.
func (w *workspace) requireOrder(t *testing.T, first, second string) {
	t.Helper()
	state := decodeJSON[struct {
		Resources []struct {
			Type, Name string
			Instances  []struct{ Dependencies []string }
		}
	}](t, w.run(t, "state", "pull"))
	for _, r := range state.Resources {
		if r.Type+"."+r.Name == second && slices.ContainsFunc(r.Instances[0].Dependencies, func(address string) bool { return strings.HasSuffix(address, first) }) {
			return
		}
	}
	t.Errorf("%s doesn't wait for %s", second, first)
}

// A resourceChange is what a plan does to one resource, with the attributes that tests look at.
type resourceChange struct {
	Address string
	Change  struct {
		Actions       []string
		Before, After struct {
			Template           string   `json:"template_body"`
			SuspendedProcesses []string `json:"suspended_processes"`
			DisableAPIStop     bool     `json:"disable_api_stop"`
		}
	}
}

// plan returns every resource of a new plan, by its address in the module.
func (w *workspace) plan(t *testing.T) map[string]resourceChange {
	t.Helper()
	w.run(t, "plan", "-out=plan")
	var plan struct {
		Resources []resourceChange `json:"resource_changes"`
	}
	if err := json.Unmarshal([]byte(w.run(t, "show", "-json", "plan")), &plan); err != nil {
		t.Fatal(err)
	}
	resources := map[string]resourceChange{}
	for _, r := range plan.Resources {
		resources[strings.TrimPrefix(r.Address, "module.cluster.")] = r
	}
	return resources
}

// planned returns the addresses that a plan would change, with their actions. It leaves out the module's notes to itself.
func (w *workspace) planned(t *testing.T) []string {
	t.Helper()
	var changes []string
	for address, r := range w.plan(t) {
		if actions := strings.Join(r.Change.Actions, "+"); actions != "no-op" && !strings.HasPrefix(address, "terraform_data.") {
			changes = append(changes, actions+" "+address)
		}
	}
	slices.Sort(changes)
	return changes
}

func decodeJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}
