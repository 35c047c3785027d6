package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Publish adds the lab's settings to the spec's text and runs agent publish.
// Flags: --new-cluster, --balancer, --infrastructure, --irsa.
func (l *Lab) Publish(t testing.TB, spec string, flags ...string) {
	t.Helper()
	l.Run(t, append([]string{"publish", WriteFile(t, spec)}, flags...)...)
}

// TryAgent runs the agent as from an administrator's laptop.
func (l *Lab) TryAgent(args ...string) (string, error) {
	return l.Try(append([]string{"agent", "--"}, args...)...)
}

// PutParameter writes an SSM parameter, over any that has its name. Flag: --secure.
func (l *Lab) PutParameter(t testing.TB, name, value string, flags ...string) {
	t.Helper()
	l.runInput(t, value, append([]string{"parameter", "put", name}, flags...)...)
}

// Parameter reads an SSM parameter.
func (l *Lab) Parameter(t testing.TB, name string) string {
	t.Helper()
	return l.Run(t, "parameter", "get", name)
}

// S3 makes one request, such as PUT /bucket, GET /bucket?list-type=2 or
// GET /bucket/key, and returns the reply's body.
func (l *Lab) S3(t testing.TB, method, path, body string) string {
	t.Helper()
	return l.runInput(t, body, "s3", method, path)
}

// Push commits files, by path, as the whole content of a branch of
// GitHost/repository.git, and returns the commit's hash.
// Flags: --branch NAME (main by default), --auth USER:PASSWORD (makes it private).
func (l *Lab) Push(t testing.TB, repository string, files map[string]string, flags ...string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return strings.TrimSpace(l.Run(t, append([]string{"push", repository, dir}, flags...)...))
}

// Fault injects a fault until lift is called or the test ends:
//
//	outage aws|ssm|ec2|s3|autoscaling|sts|imds|registry|mirror|git|issuer|dns|balancer
//	deny|throttle|lost-reply ACTION   such as ssm:GetParameters or ec2:*
//	skew DURATION                     AWS's clock is that far ahead
//	disrupt ZONE                      EC2 describes only other zones' instances, and only by ID
//	withhold TEXT                     images whose name has TEXT are not found
//	corrupt|cut TEXT                  downloads whose path has TEXT are damaged
//	block PORT                        TCP packets to the port are dropped
//	block-udp PORT                    UDP packets to the port are dropped
//
// Flags: --node NAME (only that node; it may be launched later), --count N.
func (l *Lab) Fault(t testing.TB, kind, target string, flags ...string) (lift func()) {
	t.Helper()
	args := append([]string{"fault", kind, target}, flags...)
	l.Run(t, args...)
	lift = func() {
		if _, err := l.Try(append(args, "--lift")...); err != nil {
			t.Error(err)
		}
	}
	t.Cleanup(lift)
	return lift
}

// Call is one request to the lab's AWS.
type Call struct {
	Time      time.Time `json:"time"`
	Caller    string    `json:"caller"` // a node's name, or "laptop"
	Role      string    `json:"role"`
	Action    string    `json:"action"`
	Resources []string  `json:"resources"`
	Status    int       `json:"status"`
	// Policy is "allowed" or "denied", or empty if the role has no policy.
	Policy string `json:"policy"`
	Fault  string `json:"fault"`
}

// Calls returns every AWS call so far.
func (l *Lab) Calls(t testing.TB) []Call {
	t.Helper()
	return decode[[]Call](t, l.Run(t, "calls", "--json"))
}
