//go:build e2e && full

package shipping

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// scan runs one of the programs that read the checkout's files, and reach no network.
func scan(t *testing.T, dir, input, program string, args ...string) string {
	t.Helper()
	tools := condaEnvironment(t, "scanners", "tflint=0.62.1", "trivy=0.70.0", "packer=1.15.1")
	cmd := exec.Command(filepath.Join(tools, "bin", program), args...)
	cmd.Dir, cmd.Stdin = filepath.Join(lab.Checkout(t), dir), strings.NewReader(input)
	cmd.Env = []string{"HOME=" + t.TempDir(), "CHECKPOINT_DISABLE=1"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Errorf("%s %s: %v\n%s", program, strings.Join(args, " "), err, out)
	}
	return string(out)
}

func TestTerraformPassesTflint(t *testing.T) {
	scan(t, "terraform", "", "tflint", "--recursive", "--format=compact")
}

func TestTerraformPassesTrivy(t *testing.T) {
	flags := []string{"config", "--quiet", "--exit-code=1", "--skip-check-update", "--skip-version-check", "--disable-telemetry", "--misconfig-scanners=terraform"}
	scan(t, "terraform", "", "trivy", append(flags, ".")...)

	// Trivy sees only the resources whose count it can work out. Alone, and with these variables, the module has the rest.
	everything, err := filepath.Abs(filepath.Join("testdata", "everything.tfvars"))
	if err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{"terraform", "terraform/modules/issuer", "terraform/modules/pod-role"} {
		scan(t, dir, "", "trivy", append(flags, "--skip-dirs=examples", "--tf-vars="+everything, ".")...)
	}
}

// Packer's Amazon plugin can't be fetched without the internet, so its settings go unchecked.
func TestPackerTemplateSuitsEachPartition(t *testing.T) {
	const dir = "packaging/packer"
	scan(t, dir, "", "packer", "fmt", "-check", "-diff", ".")
	scan(t, dir, "", "packer", "validate", "-syntax-only", ".")
	if out, err := exec.Command("sh", "-n", filepath.Join(lab.Checkout(t), dir, "provision.sh")).CombinedOutput(); err != nil {
		t.Errorf("provision.sh: %v\n%s", err, out)
	}
	for region, want := range map[string]string{
		"eu-west-1":     "099720109477 s3.eu-west-1.amazonaws.com",
		"us-gov-west-1": "513442679011 s3.us-gov-west-1.amazonaws.com",
		"cn-north-1":    "837727238323 s3.cn-north-1.amazonaws.com.cn",
	} {
		if got := scan(t, dir, `"${local.owner} ${local.s3_host}"`, "packer", "console", "-var=region="+region, "nodeboot.pkr.hcl"); strings.TrimSpace(got) != want {
			t.Errorf("%s: got %q, want %q", region, got, want)
		}
	}
}
