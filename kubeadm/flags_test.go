package kubeadm

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"
)

func TestSpecsFlagReplacesTheAgents(t *testing.T) {
	cluster, _, _ := sample()
	cluster.Extra = Fields{"controllerManager": Fields{"extraArgs": []any{Fields{"name": "kube-api-burst", "value": "100"}}}}
	config, err := cluster.typed()
	if err != nil {
		t.Fatal(err)
	}
	bursts := slices.DeleteFunc(config.ControllerManager.ExtraArgs, func(arg v1beta4.Arg) bool { return arg.Name != "kube-api-burst" })
	if diff := cmp.Diff([]v1beta4.Arg{{Name: "kube-api-burst", Value: "100"}}, bursts); diff != "" {
		t.Error(diff)
	}
}

func TestRepeatedFlagsGetTheSpecsOrderBack(t *testing.T) {
	const sorted = `apiVersion: v1
kind: Pod
metadata: {name: kube-apiserver}
spec:
  hostNetwork: true
  containers:
    - name: kube-apiserver
      command: [kube-apiserver, --secure-port=6443, "--service-account-issuer=https://kubernetes", "--service-account-issuer=https://oidc", --v=2, --v=4]
`
	var config v1beta4.ClusterConfiguration
	config.APIServer.ExtraArgs = []v1beta4.Arg{
		{Name: "service-account-issuer", Value: "https://oidc"}, {Name: "v", Value: "4"},
		{Name: "service-account-issuer", Value: "https://kubernetes"}, {Name: "v", Value: "2"},
	}
	ordered, err := Finish([]byte(sorted), &config, false)
	var got, want corev1.Pod
	if err := errors.Join(err, yaml.Unmarshal(ordered, &got), yaml.Unmarshal([]byte(sorted), &want)); err != nil {
		t.Fatal(err)
	}
	want.Spec.Containers[0].Command = []string{
		"kube-apiserver", "--secure-port=6443", "--service-account-issuer=https://oidc", "--service-account-issuer=https://kubernetes", "--v=4", "--v=2",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	slices.Reverse(config.APIServer.ExtraArgs)
	if same, err := Finish([]byte(sorted), &config, false); err != nil || string(same) != sorted {
		t.Errorf("a manifest that was in order became %s, %v", same, err)
	}
}
