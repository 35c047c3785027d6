package kubeadmobjects

import (
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube/seed"
)

const (
	uploads = "write kubeadm-config, kubelet-config and cluster-info for "
	grown   = "kubernetes: {endpoint: api.internal, certSANs: [k8s.example.com], clusterConfiguration: {apiServer: {extraArgs: [{name: profiling, value: 'false'}]}}}"
)

func (c *cluster) wantConfiguration(phrases ...string) {
	c.t.Helper()
	stored := must(c.API.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(c.t.Context(), seed.KubeadmConfig, metav1.GetOptions{}))
	for _, phrase := range phrases {
		if text := stored.Data["ClusterConfiguration"]; !strings.Contains(text, phrase) {
			c.t.Errorf("no %q in:\n%s", phrase, text)
		}
	}
}

func TestConfigMapsFollowTheSpecAndTheVersion(t *testing.T) {
	c := found(t, "")
	c.converge(c.config(oldVersion, "").Check)
	if info := c.Value("ConfigMap", metav1.NamespacePublic, "cluster-info", "kubeconfig"); !strings.Contains(info, ownServer) || len(c.phases) > 0 {
		t.Errorf("in a new cluster kubeadm ran %q, and cluster-info is:\n%s", c.phases, info)
	}

	c.converge(c.config(oldVersion, grown).Check, uploads+oldVersion)
	c.wantConfiguration("controlPlaneEndpoint: api.internal:6443", "k8s.example.com", "name: profiling")
	if info := c.Value("ConfigMap", metav1.NamespacePublic, "cluster-info", "kubeconfig"); !strings.Contains(info, "https://api.internal:6443") {
		t.Error(info)
	}

	_, err := c.config(newVersion, grown).Check(t.Context(), c.host.View())
	addonstest.WantWait(t, err, "has kubeadm "+oldVersion)
	c.install(newVersion)
	c.converge(c.config(newVersion, grown).Check, uploads+newVersion)
	c.wantConfiguration("kubernetesVersion: v" + newVersion)
	if left := must(os.ReadDir(c.host.Path(host.RunDir))); len(left) > 0 {
		t.Errorf("the administrator's key is left in %v", left)
	}
}

func TestJoinersGetNoSettingsThatNoControlPlaneHasRun(t *testing.T) {
	c := found(t, "")
	config := c.config(oldVersion, grown)
	config.Applied = false
	if finding := must(config.Check(t.Context(), c.host.View())); len(finding.Changes) > 0 {
		t.Errorf("got %v", finding.Changes)
	}
}

func TestUploadThatIsCutOffIsRepeated(t *testing.T) {
	c := found(t, "")
	c.broken = "upload-config"
	if err := enginetest.Fix(t, c.host.Machine, c.config(oldVersion, grown).Check); err == nil || !strings.Contains(err.Error(), "kubeadm init phase upload-config all") {
		t.Fatalf("got %v", err)
	}
	c.broken = ""
	c.converge(c.config(oldVersion, grown).Check, uploads+oldVersion)
}

func TestConfigUpgradedByHandIsLeftAsItIs(t *testing.T) {
	for _, version := range []string{"1.33.9", newVersion} {
		for _, seenBefore := range []bool{false, true} {
			c := found(t, "")
			if seenBefore {
				c.converge(c.config(oldVersion, "").Check)
			}
			c.upgradeByHand(version)
			c.converge(c.config(oldVersion, "").Check)
			c.converge(c.config(version, "").Check)
			c.wantConfiguration("kubernetesVersion: v" + version)
		}
	}
}

func TestEditByHandStaysUntilARestore(t *testing.T) {
	c := found(t, "")
	c.converge(c.config(oldVersion, "").Check)
	c.upload(must(c.settings(oldVersion, grown).Configuration()))
	c.converge(c.config(oldVersion, "").Check)
	must(0, seed.ForgetInput(t.Context(), c.API.Client))
	c.converge(c.config(oldVersion, "").Check, uploads+oldVersion)
}

func TestUpgradeNeverTurnsOnAutomaticApprovalOfNewNodes(t *testing.T) {
	c := found(t, "")
	c.install(newVersion)
	c.converge(c.config(newVersion, grown).Check, uploads+newVersion)
	var applied []string
	for _, action := range c.API.Untyped.Actions() {
		if patch, ok := action.(clienttesting.PatchAction); ok {
			applied = append(applied, patch.GetName())
			// This role approves a certificate for any node's name. selfnodeclient only renews a node's own.
			if strings.Contains(string(patch.GetPatch()), "certificatesigningrequests:nodeclient") {
				t.Errorf("applied %s", patch.GetPatch())
			}
		}
	}
	if !slices.Contains(applied, "kubeadm:apiserver-kubelet-client") || !slices.Equal(c.phases, []string{"upload-config all"}) {
		t.Errorf("applied %q, and kubeadm ran %q", applied, c.phases)
	}
}
