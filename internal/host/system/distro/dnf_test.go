package distro

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const unknownRPM = "Error: Unable to find a match: jq"

// installJQ installs a package that the machine lacks, with this dnf.
func installJQ(t *testing.T, dnf func(host.Command) (string, error)) error {
	h := system(t, "dnf")
	h.Handle("rpm", func(host.Command) (string, error) { return "", errors.New("not installed") })
	h.Handle("dnf", dnf)
	return enginetest.Fix(t, h.Machine, Packages{Names: []string{"jq"}}.Check)
}

func TestDnfFindsAPackageThatIsNewerThanItsCache(t *testing.T) {
	err := installJQ(t, func(c host.Command) (string, error) {
		if !slices.Contains(c.Args, "--refresh") {
			return "", errors.New(unknownRPM)
		}
		return "", nil
	})
	if err != nil {
		t.Error(err)
	}
}

// The messages are those of dnf 4.
func TestDnfFailureGetsTheAdviceThatFitsIt(t *testing.T) {
	for name, c := range map[string]struct {
		output, says, hint string
		failed             bool
	}{
		"an unknown package": {output: unknownRPM, says: unknownRPM, hint: "correct packages", failed: true},
		"a repository out of reach": {
			output: "Error: Failed to download metadata for repo 'local': Cannot download repomd.xml\nIgnoring repositories: local\n" + unknownRPM,
			says:   "Cannot download", hint: "reaches its package repositories",
		},
		"a download that breaks off": {
			output: "Error: Error downloading packages:\n  jq-1-1.x86_64: Cannot download, all mirrors were already tried without success",
			says:   "Cannot download", hint: "reaches its package repositories",
		},
		"rpm's lock": {
			output: "RPM: error: can't create transaction lock on /var/lib/rpm/.rpm.lock (Resource temporarily unavailable)\nError: Could not run transaction.",
			says:   "another package manager to release /var/lib/rpm/.rpm.lock", hint: "a baked image",
		},
		"a bad signature": {output: "Error: GPG check FAILED", says: "GPG check FAILED"},
	} {
		t.Run(name, func(t *testing.T) {
			err := installJQ(t, func(host.Command) (string, error) { return "", errors.New(c.output) })
			if err == nil || fault.Failed(err) != c.failed || !strings.Contains(err.Error(), c.says) {
				t.Fatalf("got %v (failed: %t)", err, fault.Failed(err))
			}
			if hint := fault.Remedy(err); !strings.Contains(hint, c.hint) || c.hint == "" && hint != "" {
				t.Errorf("the hint is %q, want %q", hint, c.hint)
			}
		})
	}
}
