package machine

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

func TestUnitsAndLoginsGetTheInstancesAWSEndpoint(t *testing.T) {
	for byName, want := range map[bool]string{
		false: "AWS_ENDPOINT_URL=http://10.0.0.1:4566",
		true:  "AWS_ENDPOINT_URL=http://aws.lab.test:4566",
	} {
		files := platformFiles(vpc.Instance{Address: netip.MustParseAddr("10.0.2.10"), AWSByName: byName})
		for _, path := range []string{"/etc/environment", "/etc/systemd/system.conf.d/lab.conf"} {
			if got := string(files[path].Content); !strings.Contains(got, want) {
				t.Errorf("%s lacks %s:\n%s", path, want, got)
			}
		}
	}
}
