//go:build e2e && full

package shipping

import (
	"encoding/json"
	"maps"
	"os/exec"
	"path/filepath"
	"testing"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

// An account is a moto with what the module expects to exist: a network and images.
type account struct {
	awssdk.Config
	ec2     *ec2.Client
	vpc     string
	subnets []string
	images  []string
}

func newAccount(t *testing.T) account {
	t.Helper()
	a := account{Config: startMoto(t)}
	a.ec2 = ec2.NewFromConfig(a.Config)
	subnets, err := a.ec2.DescribeSubnets(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, subnet := range subnets.Subnets {
		a.vpc, a.subnets = *subnet.VpcId, append(a.subnets, *subnet.SubnetId)
	}
	images, err := a.ec2.DescribeImages(t.Context(), &ec2.DescribeImagesInput{Owners: []string{"amazon"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, image := range images.Images {
		if image.RootDeviceType == types.DeviceTypeEbs {
			a.images = append(a.images, *image.ImageId)
		}
	}
	return a
}

// variables returns those that every configuration needs, and more.
func (a account) variables(more map[string]any) map[string]any {
	variables := map[string]any{"ami_id": a.images[0], "vpc_id": a.vpc, "subnet_ids": a.subnets}
	maps.Copy(variables, more)
	return variables
}

func (a account) instances(t *testing.T) []types.Instance {
	t.Helper()
	out, err := a.ec2.DescribeInstances(t.Context(), &ec2.DescribeInstancesInput{
		Filters: []types.Filter{{Name: new("instance-state-name"), Values: []string{"running"}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	var instances []types.Instance
	for _, reservation := range out.Reservations {
		instances = append(instances, reservation.Instances...)
	}
	return instances
}

// call makes one call to a service whose SDK the agent doesn't need, with moto's own boto3.
func (a account) call(t *testing.T, service, operation string, input object, output any) {
	t.Helper()
	const script = `import boto3, json, sys
client = boto3.client(sys.argv[1], endpoint_url=sys.argv[2], region_name=sys.argv[3], aws_access_key_id="test", aws_secret_access_key="test")
json.dump(getattr(client, sys.argv[4])(**json.loads(sys.argv[5])), sys.stdout, default=str)`
	text, err := json.Marshal(input)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(filepath.Join(terraformTools(t), "bin", "python"), "-c", script, service, *a.BaseEndpoint, a.Region, operation, string(text))
	cmd.Env = []string{"AWS_EC2_METADATA_DISABLED=true", "HOME=" + t.TempDir()}
	out, err := cmd.CombinedOutput()
	if err == nil && output != nil {
		err = json.Unmarshal(out, output)
	}
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", service, operation, err, out)
	}
}

// report writes the status tag as the instances' agents would. Its warning has the words of other states.
func (a account) report(t *testing.T, state string, instances ...string) {
	t.Helper()
	tags := []types.Tag{{Key: new("nodeboot:status"), Value: new("1 demo control-plane " + state + " - clock: failed to sync, waiting until the network is ready again @2027-01-01T00:00:00Z")}}
	if _, err := a.ec2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: instances, Tags: tags}); err != nil {
		t.Fatal(err)
	}
}

// record writes state/ID/name as a control plane would.
func (a account) record(t *testing.T, name, value string) {
	t.Helper()
	const prefix = "/nodeboot/demo"
	write := ssm.Write{Name: prefix + "/state/" + storedSpec(t, a.Config, prefix).ID + "/" + name, Value: value, Overwrite: true}
	if err := ssm.New(&aws.Session{Config: a.Config}).Put(t.Context(), write); err != nil {
		t.Fatal(err)
	}
}

func (a account) newLaunchTemplate(t *testing.T) (name string) {
	t.Helper()
	out, err := a.ec2.CreateLaunchTemplate(t.Context(), &ec2.CreateLaunchTemplateInput{
		LaunchTemplateName: new("own"),
		LaunchTemplateData: &types.RequestLaunchTemplateData{ImageId: &a.images[0], InstanceType: types.InstanceTypeT3Medium},
	})
	if err != nil {
		t.Fatal(err)
	}
	return *out.LaunchTemplate.LaunchTemplateName
}

func (a account) newSubnet(t *testing.T, zone, cidr string) string {
	t.Helper()
	out, err := a.ec2.CreateSubnet(t.Context(), &ec2.CreateSubnetInput{VpcId: &a.vpc, AvailabilityZone: new(a.Region + zone), CidrBlock: &cidr})
	if err != nil {
		t.Fatal(err)
	}
	return *out.Subnet.SubnetId
}
