package ec2_test

import (
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
)

func TestNameFromATag(t *testing.T) {
	for value, want := range map[string]string{" K8s-API ": "k8s-api", "my node": "", "a\nb": "", strings.Repeat("a", 64): ""} {
		got, err := ec2.Instance{Tags: map[string]string{"Name": value}}.NodeName("tag:Name")
		if got != want || fault.Failed(err) != (want == "") {
			t.Errorf("%q: got %q, %v", value, got, err)
		}
	}
}
